// The CPU's LayerNorm and RMSNorm.
#pragma once

#include "retape/core/kernel_arguments.hpp"

namespace retape::detail::cpu {

struct Normalization {
  template <class T>
  static void normalize(const NormArguments<T>& args, const NormResidual<T>& residual,
                        const T* bias, T* output, Wide<T>* statistics);

  template <class T>
  static void normalize_backward(const NormArguments<T>& args, const Wide<T>* statistics,
                                 const T* output_grad, const T* input_grad_so_far,
                                 const NormGradients<T>& grads);
};

}  // namespace retape::detail::cpu

#ifndef RETAPE_COMPILED
#include "retape/cpu/normalization.ipp"
#endif
