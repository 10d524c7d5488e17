// Derivatives of derivatives: `create_graph`, and the functions that are built on it. In a .cu file
// they work on the GPU, and elsewhere on the CPU. Include this before your own functors.
#pragma once

#include "retape/higher_order/functional.hpp"
#include "retape/higher_order/gradgradcheck.hpp"
#include "retape/higher_order/hessian_product.hpp"
#include "retape/higher_order/symbols/functors.hpp"

#if defined(__CUDACC__) || defined(RETAPE_EMULATED)  // the tests also build GPU code for the CPU
#include "retape/cuda.hpp"
#include "retape/higher_order/install.hpp"

namespace retape::detail::higher {
inline const bool is_installed_on_gpu = install<Cuda>();
}
#else
#include "retape/cpu.hpp"
#include "retape/ops.hpp"

// The target retape::higher_order defines this macro, and holds the instance for the CPU.
#ifndef RETAPE_COMPILED_HIGHER_ORDER
#include "retape/higher_order/install.hpp"
#endif

namespace retape::detail::higher {
template <DeviceTag Device>
bool install();

inline const bool is_installed_on_cpu = install<Cpu>();
}  // namespace retape::detail::higher
#endif
