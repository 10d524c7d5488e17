// The CPU's linear layers with their neighbours: an activation before them, and dropout and a
// residual after them.
#pragma once

#include <span>

#include "retape/core/kernel_arguments.hpp"

namespace retape::detail::cpu {

struct FusedLinear {
  template <class T>
  static void linear(const LinearInput<T>& input, std::span<const LinearLayer<T>> layers,
                     const LinearEpilogue<T>& epilogue);

  template <class T>
  static void activated_input_grad(const LinearInput<T>& input, Index width, const T* output_grad,
                                   LinearWeight<T> weight, T* input_grad);

  template <class T, class Out>
  static void activated_weight_grad(const LinearInput<T>& input, Index width, const T* output_grad,
                                    bool add, Out* weight_grad, Wide<T>* bias_grad);
};

}  // namespace retape::detail::cpu

#ifndef RETAPE_COMPILED
#include "retape/cpu/fused_linear.ipp"
#endif
