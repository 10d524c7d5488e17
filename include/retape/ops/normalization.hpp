#pragma once

#include <tuple>

#include "retape/core/kernel_arguments.hpp"
#include "retape/tensor/apply.hpp"

namespace retape {

namespace detail {

/// Its second output is each row's statistics.
template <Floating T, DeviceTag Device>
struct NormOp {
  static constexpr int x = 0, weight = 1, bias = 2;
  std::string_view name;
  bool centered;
  Shape normalized;
  double eps;

  std::tuple<Output<T>, Output<Wide<T>>> shape(InputShapes in) const {
    const int rank = in[x].rank();
    require(!normalized.empty() && rank >= normalized.rank() &&
                in[x].slice(rank - normalized.rank(), rank) == normalized,
            name, "an input of shape ", in[x], " must end in the normalized shape ", normalized);
    for (const int affine : {weight, bias}) {
      if (!in.has(affine)) continue;
      require(in[affine] == normalized, name, affine == weight ? "a weight" : "a bias",
              " of shape ", in[affine], " must have the normalized shape ", normalized);
    }
    require(eps >= 0, name, "eps must not be negative, but it is ", eps);
    return {{in[x]}, {{Rows::of(in[x], normalized.rank()).count, 2}}};
  }

  Reads reads(Wanted /*wanted*/) const { return Reads{}.input(x).input(weight).output(1); }

  void forward(const Forward<T, Device>& pass) const {
    Backend<Device>::normalize(arguments(pass), pass.input(bias).data(), pass.output(0),
                               pass.template output<Wide<T>>(1));
  }

  void backward(const Backward<T, Device>& pass) const {
    Backend<Device>::normalize_backward(
        arguments(pass), pass.template output<Wide<T>>(1).data(), pass.output_grad_data(),
        {pass.input_grad(x), pass.template input_grad<Wide<T>>(weight),
         pass.template input_grad<Wide<T>>(bias)});
  }

 private:
  NormArguments<T> arguments(const auto& pass) const {
    return {Rows::of(pass.input_shape(x), normalized.rank()), centered, eps, pass.input(x).data(),
            pass.input(weight).data()};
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

}  // namespace retape
