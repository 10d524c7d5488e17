// Linear layers that are fused with their neighbours. On the tape they are all named "linear", so
// keep-policies treat them as the products that they mostly are.
#pragma once

#include <array>
#include <optional>
#include <tuple>

#include "retape/core/random.hpp"
#include "retape/ops/linear.hpp"

namespace retape {

template <Floating T, DeviceTag Device = Cpu>
struct FusedLinearOptions {
  /// Applied to the input. Its result is not saved, since backward computes it again.
  std::optional<nn::Activation> input_activation{};
  /// Dropout of the layer's result. Pass 0 for evaluation.
  double dropout_p = 0;
  /// Added last. It has the result's shape.
  Tensor<T, Device> residual{};
  Generator* generator = nullptr;
};

namespace detail {

inline void check_residual(const Shape& residual, const Shape& result) {
  require(residual == result, "linear", "the residual has shape ", residual, " and the result ",
          result, "; they must be equal");
}

/// Gives the result's gradient to an input that is added to the result.
template <Floating T, DeviceTag Device>
void pass_gradient_on(const Backward<T, Device>& pass, int input) {
  if (!pass.wants(input)) return;
  BackwardFrame& frame = Access::frame(pass);
  frame.give(input, frame.output_gradient(0, false));
}

template <Floating T, DeviceTag Device>
struct FusedLinearOp {
  using Plain = LinearOp<T, Device>;
  static constexpr std::string_view name = Plain::name;
  static constexpr bool rehearsable = true;
  static constexpr int x = 0, weight = 1, bias = 2, residual = 3;
  std::optional<nn::Activation> activation;
  DropoutMask dropout;

  Shape shape(InputShapes in) const {
    Shape result = Plain{}.shape(in);
    if (in.has(residual)) check_residual(in[residual], result);
    return result;
  }

  double cost(InputShapes in) const { return Plain{}.cost(in); }
  Plain unfused(CoreOf /*tag*/) const { return {}; }

  Reads reads(Wanted wanted) const {
    return Plain{}.reads(wanted).input(x, activation.has_value() && wanted[x]);
  }

  void forward(const Forward<T, Device>& pass) const {
    const std::array layers{layer_of(pass, weight, 0)};
    Backend<Device>::template linear<T>(input_of(pass), layers,
                                        {dropout, pass.input_data(residual)});
  }

  void backward(const Backward<T, Device>& pass) const {
    const Index width = pass.input_shape(weight)[0];
    const Index count = Rows::of(pass.input_shape(x)).count * width;
    const T* gradient = pass.output_grad_data();
    pass_gradient_on(pass, residual);
    std::optional<Scratch<T, Device>> dropped;
    if (dropout.drops()) {
      Backend<Device>::dropout(dropout, count, gradient, dropped.emplace(count).data());
      gradient = dropped->data();
    }
    if (!activation) {
      give_parameter_gradients(pass, weight, gradient);
      return give_input_gradient(pass, std::array{std::pair{weight, gradient}});
    }
    give_parameter_gradients(pass, weight, gradient, [&](bool add, auto* target, Wide<T>* sums) {
      Backend<Device>::activated_weight_grad(input_of(pass), width, gradient, add, target, sums);
    });
    if (!pass.wants(x)) return;
    Backend<Device>::activated_input_grad(input_of(pass), width, gradient, weight_of(pass, weight),
                                          pass.input_grad(x));
  }

  /// The layer whose weight is that input, and whose bias is the next.
  static LinearLayer<T> layer_of(const Forward<T, Device>& pass, int input, int output) {
    return {pass.input_shape(input)[0], weight_of(pass, input), pass.input_data(input + 1),
            pass.output(output)};
  }

 private:
  LinearInput<T> input_of(const auto& pass) const {
    return {Rows::of(pass.input_shape(x)), pass.input_data(x), activation};
  }
};

/// Attention's queries, keys and values from one input, as one product. The input is followed by
/// each layer's weight and bias. All three results must be used, since each gets a gradient.
template <Floating T, DeviceTag Device>
struct ProjectionsOp {
  static constexpr std::string_view name = LinearOp<T, Device>::name;
  static constexpr bool rehearsable = true;
  static constexpr int x = 0, query = 1, key = 3, value = 5;

  std::tuple<Output<T>, Output<T>, Output<T>> shape(InputShapes in) const {
    const auto of = [&](int weight) {
      return Output<T>{
          linear_shape(in[x], in[weight], in.has(weight + 1) ? &in[weight + 1] : nullptr)};
    };
    return {of(query), of(key), of(value)};
  }

  double cost(InputShapes in) const {
    return 2.0 * static_cast<double>(in[x].numel()) *
           static_cast<double>(in[query][0] + in[key][0] + in[value][0]);
  }

  LinearOp<T, Device> unfused(CoreOf /*tag*/) const { return {}; }

  Reads reads(Wanted wanted) const {
    Reads reads;
    for (const int weight : {query, key, value}) {
      reads = reads.input(x, wanted[weight]).input(weight, wanted[x]);
    }
    return reads;
  }

  void forward(const Forward<T, Device>& pass) const {
    const auto layer = &FusedLinearOp<T, Device>::layer_of;
    const std::array layers{layer(pass, query, 0), layer(pass, key, 1), layer(pass, value, 2)};
    Backend<Device>::template linear<T>({Rows::of(pass.input_shape(x)), pass.input_data(x)}, layers,
                                        {});
  }

  void backward(const Backward<T, Device>& pass) const {
    const std::array layers{std::pair{value, pass.output_grad_data(2)},
                            std::pair{key, pass.output_grad_data(1)},
                            std::pair{query, pass.output_grad_data(0)}};
    for (const auto& [weight, gradient] : layers) give_parameter_gradients(pass, weight, gradient);
    give_input_gradient(pass, layers);
  }
};

/// Messages and reports place the op in the module that holds all three layers.
template <Floating T, DeviceTag Device>
auto project(const Tensor<T, Device>& x, const std::array<Tensor<T, Device>, 6>& p) {
  current_origin() = current_origin().enclosing();
  return apply_op(ProjectionsOp<T, Device>{}, x, p[0], p[1], p[2], p[3], p[4], p[5]);
}

}  // namespace detail

/// `residual + dropout(linear(activation(x), weight, bias))` as one op, with any of the three
/// options left out. Dropout draws the mask that `dropout` would.
template <FloatingTensor X, FloatingTensor W, FloatingTensor B = TensorOf<X>>
TensorOf<X> fused_linear(const X& x, const W& weight, const B& bias,
                         const FusedLinearOptions<ElementOf<X>, DeviceOf<X>>& options) {
  detail::check_same_type<X, W, B>();
  using Op = detail::FusedLinearOp<ElementOf<X>, DeviceOf<X>>;
  const Op op{options.input_activation,
              detail::draw_dropout_mask(options.dropout_p, options.generator, Op::name)};
  return apply_op(op, x, detail::as_weight(weight), bias, options.residual);
}

}  // namespace retape
