// The GPU's backend, joined from its families of kernels. core/backend_contract.hpp says what each
// function does. Here they queue their work and return.
#pragma once

#include "retape/core/device.hpp"
#include "retape/cuda/attention.hpp"
#include "retape/cuda/cells.hpp"
#include "retape/cuda/convolution.hpp"
#include "retape/cuda/copy.hpp"
#include "retape/cuda/digests.hpp"
#include "retape/cuda/elementwise.hpp"
#include "retape/cuda/fused_linear.hpp"
#include "retape/cuda/host_tier.hpp"
#include "retape/cuda/indexing.hpp"
#include "retape/cuda/normalization.hpp"
#include "retape/cuda/products.hpp"
#include "retape/cuda/random.hpp"
#include "retape/cuda/ranking.hpp"
#include "retape/cuda/reduction.hpp"
#include "retape/cuda/softmax.hpp"
#include "retape/cuda/transfers.hpp"
#include "retape/cuda/updates.hpp"

namespace retape::detail {

template <>
struct Backend<Cuda> : gpu::Attention,
                       gpu::Cells,
                       gpu::Convolution,
                       gpu::Copying,
                       gpu::Digests,
                       gpu::Elementwise,
                       gpu::FusedLinear,
                       gpu::Indexing,
                       gpu::Normalization,
                       gpu::Offloading,
                       gpu::Products,
                       gpu::Random,
                       gpu::Ranking,
                       gpu::Reductions,
                       gpu::Softmax,
                       gpu::Transfers,
                       gpu::Updates {};

template <>
inline constexpr bool backend_included<Cuda> = true;

}  // namespace retape::detail
