// The CPU's backend, joined from its families of kernels. core/backend_contract.hpp says what each
// function does.
#pragma once

#ifdef __CUDACC__
#error "nvcc strips Eigen of its SIMD: include retape/cuda.hpp here, and retape.hpp in .cpp files"
#endif

#include "retape/core/device.hpp"
#include "retape/cpu/attention.hpp"
#include "retape/cpu/convolution.hpp"
#include "retape/cpu/elementwise.hpp"
#include "retape/cpu/fused_linear.hpp"
#include "retape/cpu/indexing.hpp"
#include "retape/cpu/normalization.hpp"
#include "retape/cpu/offloading.hpp"
#include "retape/cpu/products.hpp"
#include "retape/cpu/random.hpp"
#include "retape/cpu/ranking.hpp"
#include "retape/cpu/reduction.hpp"
#include "retape/cpu/softmax.hpp"
#include "retape/cpu/storage.hpp"
#include "retape/cpu/updates.hpp"

namespace retape::detail {

template <>
struct Backend<Cpu> : StorageBackend<Cpu>,
                      cpu::Attention,
                      cpu::Convolution,
                      cpu::Elementwise,
                      cpu::FusedLinear,
                      cpu::Indexing,
                      cpu::Normalization,
                      cpu::Offloading,
                      cpu::Products,
                      cpu::Random,
                      cpu::Ranking,
                      cpu::Reductions,
                      cpu::Softmax,
                      cpu::Updates {};

template <>
inline constexpr bool backend_included<Cpu> = true;

}  // namespace retape::detail
