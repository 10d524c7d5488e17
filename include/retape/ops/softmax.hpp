// Softmax and its logarithm.
#pragma once

#include "retape/core/kernel_arguments.hpp"
#include "retape/tensor/apply.hpp"

namespace retape {

namespace detail {

template <Floating T, DeviceTag Device>
struct SoftmaxOp {
  static constexpr bool rehearsable = true;
  std::string_view name;
  bool logarithm;

  Shape shape(InputShapes in) const { return in[0]; }
  Reads reads(Wanted /*wanted*/) const { return Reads{}.output(); }

  void forward(const Forward<T, Device>& pass) const {
    Backend<Device>::softmax(Rows::of(pass.input_shape(0)), logarithm, pass.input_data(0),
                             pass.output());
  }

  void backward(const Backward<T, Device>& pass) const {
    Backend<Device>::softmax_backward(Rows::of(pass.input_shape(0)), logarithm, pass.output_data(),
                                      pass.output_grad_data(), pass.input_grad(0));
  }

  Tensor<T, Device> along(const Tensor<T, Device>& x, Index dim) const {
    if (x.shape().axis(dim, name) == x.dim() - 1) return apply_op(*this, x);
    return apply_op(*this, x.transpose(dim, -1)).transpose(dim, -1);
  }
};

}  // namespace detail

/// A row that is -inf throughout, as a fully masked one is, gives zeros.
template <FloatingTensor X>
TensorOf<X> softmax(const X& x, Index dim = -1) {
  return detail::SoftmaxOp<ElementOf<X>, DeviceOf<X>>{"softmax", false}.along(x, dim);
}

/// `log(softmax(x, dim))`, without underflow.
template <FloatingTensor X>
TensorOf<X> log_softmax(const X& x, Index dim = -1) {
  return detail::SoftmaxOp<ElementOf<X>, DeviceOf<X>>{"log_softmax", true}.along(x, dim);
}

}  // namespace retape
