// The op of a linear layer: a product and a bias in one pass.
#pragma once

#include <array>
#include <utility>

#include "retape/core/kernel_arguments.hpp"
#include "retape/ops/matmul.hpp"
#include "retape/ops/weights.hpp"

namespace retape {

namespace detail {

/// `bias` is null if there is none.
Shape linear_shape(const Shape& x, const Shape& weight, const Shape* bias);

/// Gives a layer's weight and bias their gradients. The layer's input is the op's first, and its
/// bias follows its weight. `multiply(add, target, bias_grad)` computes both, in one pass.
template <Floating T, DeviceTag Device, class Multiply>
void give_parameter_gradients(const Backward<T, Device>& pass, int weight, const T* gradient,
                              const Multiply& multiply) {
  const Rows rows = Rows::of(pass.input_shape(0));
  Wide<T>* const bias_grad = pass.template input_grad<Wide<T>>(weight + 1);
  if (pass.wants(weight)) {
    with_product_target(pass, weight, [&](bool add, auto* target) {
      if (rows.width > 0) multiply(add, target, bias_grad);
    });
    if (rows.width > 0) return;
  }
  if (bias_grad == nullptr) return;
  Backend<Device>::template fold<Fold::sum>({1, rows.count, pass.input_shape(weight)[0]}, gradient,
                                            bias_grad);
}

template <Floating T, DeviceTag Device>
void give_parameter_gradients(const Backward<T, Device>& pass, int weight, const T* gradient) {
  give_parameter_gradients(pass, weight, gradient, [&](bool add, auto* target, Wide<T>* bias_grad) {
    Backend<Device>::linear_weight_grad(Rows::of(pass.input_shape(0)), pass.input_data(0),
                                        pass.input_shape(weight)[0], gradient, add, target,
                                        bias_grad);
  });
}

/// Gives the op's first input its gradient, from each layer's weight and its result's gradient.
template <Floating T, DeviceTag Device, std::size_t count>
void give_input_gradient(const Backward<T, Device>& pass,
                         const std::array<std::pair<int, const T*>, count>& layers) {
  if (!pass.wants(0)) return;
  with_product_target(pass, 0, [&]<class Out>(bool add, Out* target) {
    const Rows input = Rows::of(pass.input_shape(0));
    for (const auto& [weight, gradient] : layers) {
      Backend<Device>::template weight_product<T, Out>({{input.count, pass.input_shape(weight)[0]},
                                                        gradient,
                                                        weight_of(pass, weight),
                                                        input.width,
                                                        false,
                                                        target,
                                                        nullptr,
                                                        std::exchange(add, true)});
    }
  });
}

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
    Backend<Device>::template weight_product<T, T>(
        {Rows::of(pass.input_shape(x)), pass.input_data(x), weight_of(pass, weight),
         pass.input_shape(weight)[0], true, pass.output(), pass.input_data(bias)});
  }

  void backward(const Backward<T, Device>& pass) const {
    give_parameter_gradients(pass, weight, pass.output_grad_data());
    give_input_gradient(pass, std::array{std::pair{weight, pass.output_grad_data()}});
  }
};

}  // namespace detail

/// `x * transpose(weight) + bias`, for x [..., in], weight [out, in] and an optional bias [out].
template <FloatingTensor X, FloatingTensor W, FloatingTensor B = TensorOf<X>>
TensorOf<X> linear(const X& x, const W& weight, const B& bias = {}) {
  detail::check_same_type<X, W, B>();
  return apply_op(detail::LinearOp<ElementOf<X>, DeviceOf<X>>{}, x, detail::as_weight(weight),
                  bias);
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/linear.ipp"
#endif
