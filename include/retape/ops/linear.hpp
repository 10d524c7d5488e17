// The op of a linear layer: a product and a bias in one pass.
#pragma once

#include "retape/core/kernel_arguments.hpp"
#include "retape/ops/matmul.hpp"

namespace retape {

namespace detail {

/// `bias` is null if there is none.
Shape linear_shape(const Shape& x, const Shape& weight, const Shape* bias);

template <Floating T, DeviceTag Device>
struct LinearOp {
  static constexpr std::string_view name = "linear";
  static constexpr bool rehearsable = true;
  static constexpr int x = 0, weight = 1, bias = 2;

  Shape shape(InputShapes in) const {
    return linear_shape(in[x], in[weight], in.has(bias) ? &in[bias] : nullptr);
  }

  double cost(InputShapes in) const {
    return 2.0 * static_cast<double>(in[x].numel()) * static_cast<double>(in[weight][0]);
  }

  Reads reads(Wanted wanted) const {
    return Reads{}.input(x, wanted[weight]).input(weight, wanted[x]);
  }

  void forward(const Forward<T, Device>& pass) const {
    multiply_into<Device>(pass.output(), matrix(pass, x), transposed_matrices(matrix(pass, weight)),
                          pass.input_data(bias));
  }

  void backward(const Backward<T, Device>& pass) const {
    const Strided<const T> gradient{pass.output_grad_data(), as_matrix(pass.input_shape(x).with(
                                                                 -1, pass.input_shape(weight)[0]))};
    if (auto* target = pass.template input_grad<Wide<T>>(bias)) {
      Backend<Device>::template fold<Fold::sum>(split_around(gradient.layout.shape, 0),
                                                gradient.data, target);
    }
    if (pass.wants(weight))
      give_product(pass, weight, transposed_matrices(gradient), matrix(pass, x));
    if (pass.wants(x)) give_product(pass, x, gradient, matrix(pass, weight));
  }

 private:
  static Strided<const T> matrix(const auto& pass, int input) {
    return {pass.input_data(input), as_matrix(pass.input_shape(input))};
  }
};

}  // namespace detail

/// `x * transpose(weight) + bias`, for x [..., in], weight [out, in] and an optional bias [out].
template <FloatingTensor X, FloatingTensor W, FloatingTensor B = TensorOf<X>>
TensorOf<X> linear(const X& x, const W& weight, const B& bias = {}) {
  detail::check_same_type<X, W, B>();
  return apply_op(detail::LinearOp<ElementOf<X>, DeviceOf<X>>{}, x, weight, bias);
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/linear.ipp"
#endif
