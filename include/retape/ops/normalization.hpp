// LayerNorm and RMSNorm, alone or fused with a residual sum.
#pragma once

#include <tuple>

#include "retape/core/kernel_arguments.hpp"
#include "retape/tensor/apply.hpp"

namespace retape {

/// A norm of `x + residual`, and that sum.
template <Floating T, DeviceTag Device = Cpu>
struct Normalized {
  Tensor<T, Device> output;
  Tensor<T, Device> sum;
};

namespace detail {

/// The inputs are x, the weight and the bias.
void check_norm(std::string_view op, InputShapes in, const Shape& normalized, double eps);

/// LayerNorm or RMSNorm. The second output is each row's statistics.
template <Floating T, DeviceTag Device>
struct NormOp {
  static constexpr bool rehearsable = true;
  static constexpr int x = 0, weight = 1, bias = 2;
  std::string_view name;
  bool centered;
  Shape normalized;
  double eps;

  std::tuple<Output<T>, Output<Wide<T>>> shape(InputShapes in) const {
    check_norm(name, in, normalized, eps);
    return {{in[x]}, {{Rows::of(in[x], normalized.rank()).count, 2}}};
  }

  Reads reads(Wanted /*wanted*/) const { return Reads{}.input(x).input(weight).output(1); }

  void forward(const Forward<T, Device>& pass) const {
    Backend<Device>::normalize(arguments(pass, pass.input_data(x)), {}, pass.input_data(bias),
                               pass.output(0), pass.template output<Wide<T>>(1));
  }

  /// In a pre-norm block, the input has the residual's gradient by now, and this pass adds to it.
  void backward(const Backward<T, Device>& pass) const {
    BackwardFrame& frame = Access::frame(pass);
    const GradientSum* total = frame.inputs[x].gradient;
    const bool adds = total != nullptr && total->defined() &&
                      total->kind() == MemoryKind::activation &&
                      total->type() == array_type<T, Device>;
    T* const input_grad = adds ? frame.running_total(x).template data<T>() : pass.input_grad(x);
    Backend<Device>::normalize_backward(
        arguments(pass, pass.input_data(x)), pass.template output_data<Wide<T>>(1),
        pass.output_grad_data(), static_cast<const T*>(adds ? input_grad : nullptr),
        {input_grad, pass.template input_grad<Wide<T>>(weight),
         pass.template input_grad<Wide<T>>(bias)});
  }

  NormArguments<T> arguments(const auto& pass, const T* input) const {
    return {Rows::of(pass.input_shape(x), normalized.rank()), centered, eps, input,
            pass.input_data(weight)};
  }
};

/// The norm of x + residual. The sum is its third output.
template <Floating T, DeviceTag Device>
struct ResidualNormOp : NormOp<T, Device> {
  using Norm = NormOp<T, Device>;
  using Norm::bias, Norm::weight, Norm::x;
  static constexpr int residual = 3, sum = 2;

  std::tuple<Output<T>, Output<Wide<T>>, Output<T>> shape(InputShapes in) const {
    require(in[x] == in[residual], this->name, "the input has shape ", in[x], " and the residual ",
            in[residual], "; they must be equal");
    return std::tuple_cat(Norm::shape(in), std::tuple{Output<T>{in[x]}});
  }

  Reads reads(Wanted /*wanted*/) const { return Reads{}.input(weight).output(1).output(sum); }
  Norm unfused(CoreOf /*tag*/) const { return *this; }

  void forward(const Forward<T, Device>& pass) const {
    Backend<Device>::normalize(this->arguments(pass, pass.input_data(x)),
                               {pass.input_data(residual), pass.output(sum)}, pass.input_data(bias),
                               pass.output(0), pass.template output<Wide<T>>(1));
  }

  void backward(const Backward<T, Device>& pass) const {
    BackwardFrame& frame = Access::frame(pass);
    const Array gradient = pass.wants(x) || pass.wants(residual)
                               ? Array::allocate(array_type<T, Device>, pass.input_shape(x))
                               : Array{};
    Backend<Device>::normalize_backward(
        this->arguments(pass, pass.output_data(sum)), pass.template output_data<Wide<T>>(1),
        pass.output_grad_data(),
        frame.outputs[sum].gradient->defined() ? pass.output_grad_data(sum) : nullptr,
        {gradient.data<T>(), pass.template input_grad<Wide<T>>(weight),
         pass.template input_grad<Wide<T>>(bias)});
    for (const int input : {x, residual}) {
      if (pass.wants(input)) frame.give(input, gradient);
    }
  }

  Normalized<T, Device> run(const auto&... inputs) const {
    const auto outputs = apply_op(*this, inputs...);
    return {std::get<0>(outputs), std::get<sum>(outputs)};
  }
};

}  // namespace detail

/// Gives the last axes, those of `normalized_shape`, mean 0 and variance 1, then applies the
/// optional weight and bias.
template <FloatingTensor X, FloatingTensor W = TensorOf<X>, FloatingTensor B = TensorOf<X>>
TensorOf<X> layer_norm(const X& x, const Shape& normalized_shape, const W& weight = {},
                       const B& bias = {}, double eps = 1e-5) {
  detail::check_same_type<X, W, B>();
  using Op = detail::NormOp<ElementOf<X>, DeviceOf<X>>;
  return std::get<0>(apply_op(Op{"layer_norm", true, normalized_shape, eps}, x, weight, bias));
}

/// Divides the last axes by their root mean square, then applies the optional weight.
template <FloatingTensor X, FloatingTensor W = TensorOf<X>>
TensorOf<X> rms_norm(const X& x, const Shape& normalized_shape, const W& weight = {},
                     double eps = 1e-6) {
  detail::check_same_type<X, W>();
  using Op = detail::NormOp<ElementOf<X>, DeviceOf<X>>;
  return std::get<0>(
      apply_op(Op{"rms_norm", false, normalized_shape, eps}, x, weight, TensorOf<X>()));
}

/// `layer_norm(x + residual, ...)` and the sum, in one pass. The two have one shape.
template <FloatingTensor X, FloatingTensor R, FloatingTensor W = TensorOf<X>,
          FloatingTensor B = TensorOf<X>>
Normalized<ElementOf<X>, DeviceOf<X>> add_layer_norm(const X& x, const R& residual,
                                                     const Shape& normalized_shape,
                                                     const W& weight = {}, const B& bias = {},
                                                     double eps = 1e-5) {
  detail::check_same_type<X, R, W, B>();
  using Op = detail::ResidualNormOp<ElementOf<X>, DeviceOf<X>>;
  return Op{{"add_layer_norm", true, normalized_shape, eps}}.run(x, weight, bias, residual);
}

/// `rms_norm(x + residual, ...)` and the sum, in one pass.
template <FloatingTensor X, FloatingTensor R, FloatingTensor W = TensorOf<X>>
Normalized<ElementOf<X>, DeviceOf<X>> add_rms_norm(const X& x, const R& residual,
                                                   const Shape& normalized_shape,
                                                   const W& weight = {}, double eps = 1e-6) {
  detail::check_same_type<X, R, W>();
  using Op = detail::ResidualNormOp<ElementOf<X>, DeviceOf<X>>;
  return Op{{"add_rms_norm", false, normalized_shape, eps}}.run(x, weight, TensorOf<X>(), residual);
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/normalization.ipp"
#endif
