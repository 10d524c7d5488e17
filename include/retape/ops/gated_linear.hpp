// The second half of a gated MLP (Shazeer, 2020), as one op.
#pragma once

#include <array>

#include "retape/ops/fused_linear.hpp"

namespace retape {

template <Floating T, DeviceTag Device = Cpu>
struct GatedLinearOptions {
  nn::Activation activation = nn::Activation::silu;
  /// Added last. It has the result's shape.
  Tensor<T, Device> residual{};
};

namespace detail {

/// Computes activation(gate) * up. With an `output_grad`, it writes the gradient of `gate` to
/// `first` and that of `up` to `second` instead, unless they are null.
template <Floating T>
struct GateCells {
  using C = Wide<T>;
  nn::Activation activation;
  Index width;
  const T* gate;
  const T* up;
  T* first;
  const T* output_grad = nullptr;
  T* second = nullptr;

  template <int n>
  RETAPE_HOST_DEVICE void run(Index row, Index /*place*/, Index column) const {
    const Index at = row * width + column;
    std::array<C, n> x;
    std::array<C, n> factor;
    std::array<C, n> value;
    for (int i = 0; i < n; ++i) x[i] = convert<C>(gate[at + i]);
    for (int i = 0; i < n; ++i) factor[i] = convert<C>(up[at + i]);
    if (output_grad == nullptr) {
      with_activation(activation, [&](auto function) {
        for (int i = 0; i < n; ++i) value[i] = function.value(x[i]) * factor[i];
      });
      for (int i = 0; i < n; ++i) first[at + i] = convert<T>(value[i]);
      return;
    }
    std::array<C, n> grad;
    for (int i = 0; i < n; ++i) grad[i] = convert<C>(output_grad[at + i]);
    with_activation(activation, [&](auto function) {
      for (int i = 0; i < n; ++i) {
        value[i] = function.value(x[i]) * grad[i];
        grad[i] = activation_grad(function, x[i], grad[i] * factor[i]);
      }
    });
    if (first != nullptr) {
      for (int i = 0; i < n; ++i) first[at + i] = convert<T>(grad[i]);
    }
    if (second != nullptr) {
      for (int i = 0; i < n; ++i) second[at + i] = convert<T>(value[i]);
    }
  }
};

/// The gated values are scratch, so the tape saves only `gate` and `up`.
template <Floating T, DeviceTag Device>
struct GatedLinearOp {
  using Fused = FusedLinearOp<T, Device>;
  static constexpr std::string_view name = Fused::name;
  static constexpr bool rehearsable = true;
  static constexpr int gate = 0, weight = 1, bias = 2, residual = 3, up = 4;
  nn::Activation activation;

  Shape shape(InputShapes in) const {
    require(in[gate] == in[up], "gated_linear", "the gate has shape ", in[gate], " and up ", in[up],
            "; they must be equal");
    return Fused{}.shape(in);
  }

  double cost(InputShapes in) const { return Fused{}.cost(in); }
  LinearOp<T, Device> unfused(CoreOf /*tag*/) const { return {}; }

  Reads reads(Wanted wanted) const {
    const bool inputs = wanted[gate] || wanted[up];
    const bool values = inputs || wanted[weight];
    return Reads{}.input(gate, values).input(up, values).input(weight, inputs);
  }

  void forward(const Forward<T, Device>& pass) const {
    const Scratch<T, Device> gated(pass.input_shape(gate).numel());
    apply_gate(pass, gated.data());
    const std::array layers{Fused::layer_of(pass, weight, 0)};
    Backend<Device>::template linear<T>({Rows::of(pass.input_shape(gate)), gated.data()}, layers,
                                        {{}, pass.input_data(residual)});
  }

  void backward(const Backward<T, Device>& pass) const {
    const Rows rows = Rows::of(pass.input_shape(gate));
    const Index width = pass.input_shape(weight)[0];
    const T* const gradient = pass.output_grad_data();
    pass_gradient_on(pass, residual);
    const Scratch<T, Device> gated(rows.count * rows.width);
    give_parameter_gradients(pass, weight, gradient, [&](bool add, auto* target, Wide<T>* sums) {
      apply_gate(pass, gated.data());
      Backend<Device>::linear_weight_grad(rows, gated.data(), width, gradient, add, target, sums);
    });
    if (!pass.wants(gate) && !pass.wants(up)) return;
    Backend<Device>::template weight_product<T, T>(
        {{rows.count, width}, gradient, weight_of(pass, weight), rows.width, false, gated.data()});
    apply_gate(pass, pass.input_grad(gate), gated.data(), pass.input_grad(up));
  }

 private:
  void apply_gate(const auto& pass, T* first, const T* output_grad = nullptr,
                  T* second = nullptr) const {
    const Rows rows = Rows::of(pass.input_shape(gate));
    Backend<Device>::each_cell(name, {rows.count, 1, rows.width},
                               GateCells<T>{activation, rows.width, pass.input_data(gate),
                                            pass.input_data(up), first, output_grad, second});
  }
};

}  // namespace detail

/// `residual + linear(activation(gate) * up, weight, bias)` as one op.
template <FloatingTensor X, FloatingTensor Up, FloatingTensor W, FloatingTensor B = TensorOf<X>>
TensorOf<X> gated_linear(const X& gate, const Up& up, const W& weight, const B& bias = {},
                         const GatedLinearOptions<ElementOf<X>, DeviceOf<X>>& options = {}) {
  detail::check_same_type<X, Up, W, B>();
  return apply_op(detail::GatedLinearOp<ElementOf<X>, DeviceOf<X>>{options.activation}, gate,
                  detail::as_weight(weight), bias, options.residual, up);
}

}  // namespace retape
