// Launches the kernels of softmax and cross-entropy.
#pragma once

#include "retape/cuda/reduction.hpp"
#include "retape/kernels/cross_entropy.cuh"
#include "retape/kernels/softmax.cuh"

namespace retape::detail::gpu {

struct Softmax {
  template <class T>
  static void softmax(Rows rows, bool logarithm, const T* input, T* output) {
    launch("softmax", kernels::softmax<T>, geometry<T>(rows), rows, aligned(input, output),
           logarithm, input, output);
  }

  template <class T>
  static void softmax_backward(Rows rows, bool logarithm, const T* output, const T* output_grad,
                               T* input_grad) {
    launch("softmax", kernels::softmax_backward<T>, geometry<T>(rows), rows,
           aligned(output, output_grad, input_grad), logarithm, output, output_grad, input_grad);
  }

  template <class T>
  static void extend_softmax(const SoftmaxPiece<T>& piece) {
    launch("cross_entropy", kernels::extend_softmax<T>, geometry<Wide<T>>(piece.rows), piece,
           aligned(piece.logits, piece.terms));
  }

  template <class T>
  static void cross_entropy(const CrossEntropyArguments<T>& args, Wide<T>* losses,
                            Wide<T>* normalisers) {
    launch("cross_entropy", kernels::cross_entropy<T>, geometry<T>(args.rows), args,
           aligned(args.logits), losses, normalisers);
  }

  template <class T>
  static void cross_entropy_backward(const CrossEntropyArguments<T>& args,
                                     const Wide<T>* normalisers, const Wide<T>* loss_grads,
                                     T* logit_grads) {
    const Scratch<Wide<T>> weight_total(1);
    if (args.class_weights != nullptr) {
      Reductions::fold<Fold::sum>({1, args.rows.width, 1}, args.class_weights, weight_total.data());
    }
    launch("cross_entropy", kernels::cross_entropy_backward<T>, geometry<T>(args.rows), args,
           aligned(args.logits, logit_grads), weight_total.data(), normalisers, loss_grads,
           logit_grads);
  }

 private:
  template <class T>
  static Geometry geometry(Rows rows) {
    return threads_per_row(rows.count, rows.width / lanes<T>);
  }
};

}  // namespace retape::detail::gpu
