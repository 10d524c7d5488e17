// Sums, products and extremes over `dims`; no dims means all of them. They accumulate in the wide
// type, and integers and bools in 64 bits.
#pragma once

#include "retape/core/kernel_arguments.hpp"
#include "retape/tensor/cast.hpp"
#include "retape/tensor/comparison.hpp"
#include "retape/tensor/selection.hpp"

namespace retape {

namespace detail {

/// The type that a sum of T accumulates in, and the one that it is returned in.
template <Element T>
using Accumulator = std::conditional_t<Floating<T> || sizeof(T) == sizeof(Index), Wide<T>, Index>;

template <TensorLike X>
using TotalOf = Tensor<std::conditional_t<FloatingTensor<X>, ElementOf<X>, Index>, DeviceOf<X>>;

/// Folds the middle axis of [outer, size, inner], leaving it with size 1.
template <Fold kind, Element T, DeviceTag Device>
struct FoldOp {
  using Out = Accumulator<T>;
  static constexpr bool rehearsable = true;
  std::string_view name;

  Output<Out> shape(InputShapes in) const { return {in[0].with(1, 1)}; }
  Reads reads(Wanted /*wanted*/) const { return kind == Fold::sum ? Reads{} : Reads::everything(); }

  void forward(const Forward<T, Device>& pass) const {
    Backend<Device>::template fold<kind>(split_around(pass.input_shape(0), 1), pass.input_data(0),
                                         pass.template output<Out>());
  }

  void backward(const Backward<T, Device>& pass) const
    requires Floating<T>
  {
    const auto gradient = pass.template output_grad<Out>();
    if constexpr (kind == Fold::sum) {
      pass.add_input_grad(0, cast<T>(gradient).expand(pass.input_shape(0)));
    } else {
      const auto x = cast<Out>(pass.input(0));
      const auto count = [this](const Tensor<bool, Device>& mask) {
        return apply_op(FoldOp<Fold::sum, Out, Device>{name}, cast<Out>(mask));
      };
      if constexpr (kind == Fold::product) {
        // The product of all the others, without dividing by a zero.
        const auto zero = x == 0;
        const Tensor<Out, Device> factor = where(zero, 1, x);
        const auto product = apply_op(FoldOp<kind, Out, Device>{name}, factor);
        pass.add_input_grad(0,
                            where(count(zero) == cast<Out>(zero), gradient * product / factor, 0));
      } else {
        const auto chosen = (x == pass.template output<Out>()) | isnan(x);
        pass.add_input_grad(0, where(chosen, (gradient / count(chosen)).eval(), 0));
      }
    }
  }
};

/// How a reduction over some axes becomes a fold over [outer, size, inner].
struct ReductionPlan {
  Dims order;  ///< brings the reduced axes together
  Shape folded;
  Shape result;

  ReductionPlan(const Shape& shape, const Dims& dims, bool keepdim, std::string_view op);
};

/// Reduces over `dims`. The result stays in the accumulator's type.
template <Fold kind, Element T, DeviceTag Device>
Tensor<Accumulator<T>, Device> reduce(const Tensor<T, Device>& x, const Dims& dims, bool keepdim,
                                      std::string_view op) {
  const ReductionPlan plan(x.shape(), dims, keepdim, op);
  if constexpr (kind == Fold::max || kind == Fold::min) {
    require(plan.folded[1] > 0, op, "shape ", x.shape(), " has nothing to choose from in dims ",
            dims, "; reduced axes must not be empty");
  }
  const auto grouped = plan.order == axes_in_order(x.dim()) ? x : x.permute(plan.order);
  return apply_op(FoldOp<kind, T, Device>{op}, grouped.reshape(plan.folded)).reshape(plan.result);
}

Index reduced_count(const Shape& shape, const Dims& dims, std::string_view op);

template <Floating T, DeviceTag Device>
Tensor<Wide<T>, Device> wide_mean(const Tensor<T, Device>& x, const Dims& dims, bool keepdim,
                                  std::string_view op) {
  if constexpr (Half<T>) {
    // Through the wide type, so that the gradient of a long mean is rounded only once.
    return wide_mean(cast<Wide<T>>(x), dims, keepdim, op);
  } else {
    return reduce<Fold::sum>(x, dims, keepdim, op) / reduced_count(x.shape(), dims, op);
  }
}

template <Element T, DeviceTag Device>
struct CumulativeSumOp {
  using Out = ElementOf<TotalOf<Tensor<T, Device>>>;
  static constexpr std::string_view name = "cumsum";
  static constexpr bool rehearsable = true;
  int axis;

  Output<Out> shape(InputShapes in) const { return {in[0]}; }
  Reads reads(Wanted /*wanted*/) const { return {}; }

  void forward(const Forward<T, Device>& pass) const {
    Backend<Device>::cumulative_sum(split_around(pass.input_shape(0), axis), false,
                                    pass.input_data(0), pass.template output<Out>());
  }

  void backward(const Backward<T, Device>& pass) const
    requires Floating<T>
  {
    Backend<Device>::cumulative_sum(split_around(pass.input_shape(0), axis), true,
                                    pass.output_grad_data(), pass.input_grad(0));
  }
};

}  // namespace detail

/// Sums and products of integers and bools have the type Index.
template <TensorLike X>
detail::TotalOf<X> sum(const X& x, const Dims& dims = {}, bool keepdim = false) {
  return cast<ElementOf<detail::TotalOf<X>>>(
      detail::reduce<detail::Fold::sum>(x.eval(), dims, keepdim, "sum"));
}

template <TensorLike X>
detail::TotalOf<X> prod(const X& x, const Dims& dims = {}, bool keepdim = false) {
  return cast<ElementOf<detail::TotalOf<X>>>(
      detail::reduce<detail::Fold::product>(x.eval(), dims, keepdim, "prod"));
}

/// The mean has the type of `x`; cast integers first.
template <FloatingTensor X>
TensorOf<X> mean(const X& x, const Dims& dims = {}, bool keepdim = false) {
  return cast<ElementOf<X>>(detail::wide_mean(x.eval(), dims, keepdim, "mean"));
}

/// Equal maxima share the gradient.
template <TensorLike X>
TensorOf<X> amax(const X& x, const Dims& dims = {}, bool keepdim = false) {
  return cast<ElementOf<X>>(detail::reduce<detail::Fold::max>(x.eval(), dims, keepdim, "amax"));
}

template <TensorLike X>
TensorOf<X> amin(const X& x, const Dims& dims = {}, bool keepdim = false) {
  return cast<ElementOf<X>>(detail::reduce<detail::Fold::min>(x.eval(), dims, keepdim, "amin"));
}

/// `amax` or `amin` of all elements.
template <TensorLike X>
TensorOf<X> max(const X& x) {
  return cast<ElementOf<X>>(detail::reduce<detail::Fold::max>(x.eval(), {}, false, "max"));
}

template <TensorLike X>
TensorOf<X> min(const X& x) {
  return cast<ElementOf<X>>(detail::reduce<detail::Fold::min>(x.eval(), {}, false, "min"));
}

/// Of no elements, `any` is false and `all` is true.
template <BoolTensor X>
TensorOf<X> any(const X& x, const Dims& dims = {}, bool keepdim = false) {
  return detail::reduce<detail::Fold::sum>(x.eval(), dims, keepdim, "any") != 0;
}

template <BoolTensor X>
TensorOf<X> all(const X& x, const Dims& dims = {}, bool keepdim = false) {
  return detail::reduce<detail::Fold::sum>(!x, dims, keepdim, "all") == 0;
}

/// Running sums along `dim`, each with its own element. Their type is that of `sum`.
template <TensorLike X>
detail::TotalOf<X> cumsum(const X& x, Index dim) {
  return apply_op(detail::CumulativeSumOp<ElementOf<X>, DeviceOf<X>>{x.shape().axis(dim, "cumsum")},
                  x);
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/reductions.ipp"
#endif
