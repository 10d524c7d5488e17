// Functions that choose one of their arguments.
#pragma once

#include "retape/tensor/arithmetic.hpp"
#include "retape/tensor/creation.hpp"

namespace retape {

namespace detail {

struct Where {
  static constexpr std::string_view name = "where";
  static constexpr bool takes_mask = true;
  static constexpr bool selects = true;
  static constexpr unsigned reads(int /*argument*/) { return 0b001; }
  template <class T>
  RETAPE_HOST_DEVICE T value(T mask, T a, T b) const {
    return pick(mask != T{0}, a, b);
  }
  template <class T>
  RETAPE_HOST_DEVICE std::array<T, 3> derivative(T mask, T /*a*/, T /*b*/) const {
    return {0, mask, 1 - mask};
  }
};

/// Equal arguments share the gradient.
template <bool largest>
struct Extreme {
  static constexpr std::string_view name = largest ? "maximum" : "minimum";
  static constexpr bool selects = true;
  template <class T>
  RETAPE_HOST_DEVICE T value(T a, T b) const {
    return largest ? larger(a, b) : smaller(a, b);
  }
  template <class T>
  RETAPE_HOST_DEVICE std::array<T, 2> derivative(T a, T b) const {
    const T share = pick(a == b, T{0.5}, pick((a > b) == largest, T{1}, T{0}));
    return {share, 1 - share};
  }
};

struct Clamp {
  static constexpr std::string_view name = "clamp";
  static constexpr bool selects = true;
  template <class T>
  RETAPE_HOST_DEVICE T value(T x, T low, T high) const {
    return smaller(larger(x, low), high);
  }
  template <class T>
  RETAPE_HOST_DEVICE std::array<T, 3> derivative(T x, T low, T high) const {
    const T above = pick(larger(x, low) > high, T{1}, T{0});
    const T below = pick(x < low, 1 - above, T{0});
    return {1 - above - below, below, above};
  }
};

}  // namespace detail

/// `a` where the condition holds and `b` elsewhere. One of them may be a number.
template <BoolTensor Condition, class A, class B>
  requires detail::Operands<A, B>
auto where(const Condition& condition, A&& a, B&& b) {
  return elementwise(detail::Where{}, condition, std::forward<A>(a), std::forward<B>(b));
}

/// The same for two numbers, as a tensor of T: `where(visible, 0, -INFINITY)`.
template <Element T = float, BoolTensor Condition, Element A, Element B>
auto where(const Condition& condition, A a, B b) {
  return where(condition, full<T, DeviceOf<Condition>>({}, detail::to_constant<T>(a, "where")), b);
}

/// `x` with `value` wherever the mask is true.
template <TensorLike X, BoolTensor Mask, TensorOrScalar Fill>
auto masked_fill(X&& x, const Mask& mask, Fill&& value) {
  require(detail::try_broadcast(x.shape(), mask.shape()) == x.shape(), "masked_fill",
          "a mask of shape ", mask.shape(), " does not broadcast to ", x.shape());
  if constexpr (TensorLike<Fill>) {
    require(detail::try_broadcast(x.shape(), value.shape()) == x.shape(), "masked_fill",
            "a value of shape ", value.shape(), " does not broadcast to ", x.shape());
  }
  return where(mask, std::forward<Fill>(value), std::forward<X>(x));
}

/// The larger or smaller of each pair, with broadcasting. One of them may be a number.
template <class A, class B>
  requires detail::Operands<A, B>
auto maximum(A&& a, B&& b) {
  return elementwise(detail::Extreme<true>{}, std::forward<A>(a), std::forward<B>(b));
}

template <class A, class B>
  requires detail::Operands<A, B>
auto minimum(A&& a, B&& b) {
  return elementwise(detail::Extreme<false>{}, std::forward<A>(a), std::forward<B>(b));
}

/// Each bound is a number or a tensor. Where `min` is above `max`, the result is `max`.
template <TensorLike X, TensorOrScalar Min, TensorOrScalar Max>
auto clamp(X&& x, Min&& min, Max&& max) {
  return elementwise(detail::Clamp{}, std::forward<X>(x), std::forward<Min>(min),
                     std::forward<Max>(max));
}

/// `clamp` with one bound.
template <TensorLike X, TensorOrScalar Min>
auto clamp_min(X&& x, Min&& min) {
  using Limits = std::numeric_limits<Wide<ElementOf<X>>>;
  return clamp(std::forward<X>(x), std::forward<Min>(min),
               Limits::has_infinity ? Limits::infinity() : Limits::max());
}

template <TensorLike X, TensorOrScalar Max>
auto clamp_max(X&& x, Max&& max) {
  using Limits = std::numeric_limits<Wide<ElementOf<X>>>;
  return clamp(std::forward<X>(x), Limits::has_infinity ? -Limits::infinity() : Limits::lowest(),
               std::forward<Max>(max));
}

}  // namespace retape
