// Reductions that are composed of the basic ones, in the wide type.
#pragma once

#include "retape/ops/reductions.hpp"
#include "retape/tensor/creation.hpp"
#include "retape/tensor/unary.hpp"

namespace retape {

struct VarianceOptions {
  /// The sum of squares is divided by the count less this.
  double correction = 1;
  bool keepdim = false;
};

namespace detail {

/// A square root with the subgradient 0 at 0, so that the length of a zero vector is harmless.
struct Length : Sqrt {
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return pick(x == 0, T{0}, Sqrt::derivative(x));
  }
};

template <FloatingTensor X>
auto wide_variance(const X& x, const Dims& dims, const VarianceOptions& options,
                   std::string_view op) {
  const auto wide = cast<Wide<ElementOf<X>>>(x);
  const auto count = static_cast<double>(reduced_count(x.shape(), dims, op));
  const auto squares = square(wide - wide_mean(wide, dims, true, op)).eval();
  return reduce<Fold::sum>(squares, dims, options.keepdim, op) /
         std::max(count - options.correction, 0.0);
}

template <Floating T, DeviceTag Device>
Tensor<T, Device> length(const Tensor<T, Device>& x, const Dims& dims, bool keepdim,
                         std::string_view op) {
  return elementwise(Length{}, reduce<Fold::sum>(square(x).eval(), dims, keepdim, op));
}

template <FloatingTensor X>
auto wide_unit_vectors(const X& x, Index dim, double eps, std::string_view op) {
  const auto wide = cast<Wide<ElementOf<X>>>(x);
  return (wide / clamp_min(length(wide, {dim}, true, op), eps).eval()).eval();
}

}  // namespace detail

/// By default the unbiased variance. No dims means all of them.
template <FloatingTensor X>
TensorOf<X> var(const X& x, const Dims& dims = {}, const VarianceOptions& options = {}) {
  return cast<ElementOf<X>>(detail::wide_variance(x, dims, options, "var"));
}

/// PyTorch's `std`, a name that C++ has taken.
template <FloatingTensor X>
TensorOf<X> stddev(const X& x, const Dims& dims = {}, const VarianceOptions& options = {}) {
  return cast<ElementOf<X>>(
      elementwise(detail::Length{}, detail::wide_variance(x, dims, options, "stddev")));
}

/// The Euclidean length. It is not called `norm`, whose second argument in PyTorch is the order.
template <FloatingTensor X>
TensorOf<X> l2_norm(const X& x, const Dims& dims = {}, bool keepdim = false) {
  return cast<ElementOf<X>>(detail::length(cast<Wide<ElementOf<X>>>(x), dims, keepdim, "l2_norm"));
}

/// `x / max(l2_norm(x, dim), eps)`
template <FloatingTensor X>
TensorOf<X> normalize(const X& x, Index dim = 1, double eps = 1e-12) {
  return cast<ElementOf<X>>(detail::wide_unit_vectors(x, dim, eps, "normalize"));
}

/// The result has the wide type, since it feeds losses.
template <FloatingTensor A, FloatingTensor B>
auto cosine_similarity(const A& a, const B& b, Index dim = 1, double eps = 1e-8) {
  constexpr std::string_view name = "cosine_similarity";
  detail::check_same_type<A, B>();
  const Shape shape = detail::broadcast(a.shape(), b.shape(), name);
  const auto first = detail::wide_unit_vectors(a.expand(shape), dim, eps, name);
  const auto second = detail::wide_unit_vectors(b.expand(shape), dim, eps, name);
  return sum(first * second, {dim});
}

/// A row that is -inf throughout gives -inf, and gets a zero gradient.
template <FloatingTensor X>
TensorOf<X> logsumexp(const X& x, const Dims& dims = {}, bool keepdim = false) {
  constexpr std::string_view name = "logsumexp";
  using C = Wide<ElementOf<X>>;
  const auto wide = cast<C>(x);
  auto shift = zeros<C, DeviceOf<X>>(detail::ReductionPlan(x.shape(), dims, true, name).result);
  if (x.numel() > 0) {
    const auto peak = amax(wide.detach(), dims, true);
    shift = where(isfinite(peak), peak, 0);
  }
  const auto total = sum(exp(wide - shift), dims, keepdim);
  // The selection keeps log's infinite slope at 0 from turning a masked row's gradient into NaN.
  return cast<ElementOf<X>>(log(where(total == 0, 0, total)) + shift.reshape(total.shape()));
}

}  // namespace retape
