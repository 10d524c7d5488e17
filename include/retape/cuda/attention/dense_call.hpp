// One call of cuDNN for a batch with no mask and no dropout, with a plan for its exact shape.
#pragma once

#include "retape/cuda/attention/fused_arrays.hpp"

namespace retape::detail::gpu {

template <class T>
class DenseCall {
 public:
  explicit DenseCall(const AttentionArguments<T>& args)
      : args_(args),
        query_(args.query, FusedForm::strided),
        key_(args.key, FusedForm::strided),
        value_(args.value, FusedForm::strided) {}

  bool forward(T* output, float* normalisers) const {
    // The log-sum-exps fill half of the normalisers, and DetectAnomaly reads all.
    clear(normalisers, args_.query.layout.shape.with(3, 2).numel() * sizeof(float));
    return fused_attention->forward(problem(), tensors(), output, normalisers);
  }

  bool backward(const T* output, const float* normalisers, const Strided<const T>& output_grad,
                const AttentionGradients<T>& grads) const {
    const FusedInput<T> incoming(output_grad, FusedForm::contiguous);
    const FusedTarget<T> query(grads.query, args_.query.layout.shape.numel());
    const FusedTarget<T> key(grads.key, args_.key.layout.shape.numel());
    const FusedTarget<T> value(grads.value, args_.value.layout.shape.numel());
    return fused_attention->backward(problem(), tensors(), output, normalisers, incoming.data(),
                                     {query.data(), key.data(), value.data()});
  }

 private:
  FusedProblem problem() const { return problem_of(args_, query_, key_, value_); }
  FusedTensors tensors() const { return {query_.data(), key_.data(), value_.data()}; }

  const AttentionArguments<T>& args_;
  FusedInput<T> query_;
  FusedInput<T> key_;
  FusedInput<T> value_;
};

}  // namespace retape::detail::gpu
