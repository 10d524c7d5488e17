// The CPU's attention kernels.
#pragma once

#include "retape/core/kernel_arguments.hpp"

namespace retape::detail::cpu {

struct Attention {
  template <class T>
  static void attention(const AttentionArguments<T>& args, T* output, Wide<T>* normalisers);

  template <class T>
  static void attention_backward(const AttentionArguments<T>& args, const T* output,
                                 const Wide<T>* normalisers, const Strided<const T>& output_grad,
                                 const AttentionGradients<T>& grads);
};

}  // namespace retape::detail::cpu

#ifndef RETAPE_COMPILED
#include "retape/cpu/attention.ipp"
#endif
