// The CPU's softmax and cross-entropy, over contiguous rows.
#pragma once

#include "retape/core/kernel_arguments.hpp"

namespace retape::detail::cpu {

struct Softmax {
  template <class T>
  static void softmax(Rows rows, bool logarithm, const T* input, T* output);

  template <class T>
  static void softmax_backward(Rows rows, bool logarithm, const T* output, const T* output_grad,
                               T* input_grad);

  template <class T>
  static void extend_softmax(const SoftmaxPiece<T>& piece);

  template <class T>
  static void cross_entropy(const CrossEntropyArguments<T>& args, Wide<T>* losses,
                            Wide<T>* normalisers);

  template <class T>
  static void cross_entropy_backward(const CrossEntropyArguments<T>& args,
                                     const Wide<T>* normalisers, const Wide<T>* loss_grads,
                                     T* logit_grads);
};

}  // namespace retape::detail::cpu

#ifndef RETAPE_COMPILED
#include "retape/cpu/softmax.ipp"
#endif
