// + - * / and powers: each functor beside the function that applies it.
#pragma once

#include <array>
#include <cmath>

#include "retape/core/math.hpp"
#include "retape/tensor/elementwise.hpp"

namespace retape {

namespace detail {

/// Two tensors, or a tensor and a number in either order.
template <class A, class B>
concept Operands = TensorOrScalar<A> && TensorOrScalar<B> && (TensorLike<A> || TensorLike<B>);

template <class A, class B>
concept NumericOperands = Operands<A, B> && !BoolTensor<LeadingTensor<A, B>>;

template <class A, class B>
concept FloatingOperands = Operands<A, B> && (FloatingTensor<A> || FloatingTensor<B>);

/// A name that `x += y` can rebind: a Tensor or an expression.
template <class X>
concept Rebindable = TensorLike<X> && (std::same_as<X, TensorOf<X>> || TemporaryExpression<X>);

struct Add {
  static constexpr std::string_view name = "add";
  static constexpr unsigned unit_derivatives = 0b11;
  static constexpr unsigned reads(int /*argument*/) { return 0; }
  RETAPE_HOST_DEVICE auto value(auto a, auto b) const { return a + b; }
  template <class T>
  RETAPE_HOST_DEVICE std::array<T, 2> derivative(T /*a*/, T /*b*/) const {
    return {1, 1};
  }
};

struct Subtract {
  static constexpr std::string_view name = "sub";
  static constexpr unsigned unit_derivatives = 0b01;
  static constexpr unsigned reads(int /*argument*/) { return 0; }
  RETAPE_HOST_DEVICE auto value(auto a, auto b) const { return a - b; }
  template <class T>
  RETAPE_HOST_DEVICE std::array<T, 2> derivative(T /*a*/, T /*b*/) const {
    return {1, -1};
  }
};

struct Multiply {
  static constexpr std::string_view name = "mul";
  static constexpr unsigned reads(int argument) { return argument == 0 ? 0b10 : 0b01; }
  RETAPE_HOST_DEVICE auto value(auto a, auto b) const { return a * b; }
  template <class T>
  RETAPE_HOST_DEVICE std::array<T, 2> derivative(T a, T b) const {
    return {b, a};
  }
};

struct Divide {
  static constexpr std::string_view name = "div";
  static constexpr unsigned reads(int argument) { return argument == 0 ? 0b10 : 0b11; }
  RETAPE_HOST_DEVICE auto value(auto a, auto b) const { return a / b; }
  template <class T>
  RETAPE_HOST_DEVICE std::array<T, 2> derivative(T a, T b) const {
    return {1 / b, -(a / b) / b};
  }
};

struct Negate {
  static constexpr std::string_view name = "neg";
  static constexpr unsigned reads(int /*argument*/) { return 0; }
  RETAPE_HOST_DEVICE auto value(auto x) const { return -x; }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T /*x*/) const {
    return -1;
  }
};

struct Power {
  static constexpr std::string_view name = "pow";
  RETAPE_HOST_DEVICE auto value(auto a, auto b) const { return math::pow(a, b); }
  template <class T>
  RETAPE_HOST_DEVICE std::array<T, 2> derivative(T a, T b) const {
    return {b == 0 ? T{0} : b * math::pow(a, b - 1),
            a == 0 && b >= 0 ? T{0} : math::pow(a, b) * math::log(a)};
  }
};

struct Lerp {
  static constexpr std::string_view name = "lerp";
  static constexpr unsigned reads(int argument) { return argument == 2 ? 0b011 : 0b100; }
  // Measured from the nearer end, so that weights of 0 and 1 are exact.
  template <class T>
  RETAPE_HOST_DEVICE T value(T a, T b, T w) const {
    return pick(w < T{0.5}, a + w * (b - a), b - (1 - w) * (b - a));
  }
  template <class T>
  RETAPE_HOST_DEVICE std::array<T, 3> derivative(T a, T b, T w) const {
    return {1 - w, w, b - a};
  }
};

struct FloorDivide {
  static constexpr std::string_view name = "floor_divide";
  template <class T>
  RETAPE_HOST_DEVICE T value(T a, T b) const {
    const auto rest = a % b;
    return static_cast<T>(a / b - (rest != 0 && (rest > 0) != (b > 0) ? 1 : 0));
  }
};

}  // namespace detail

/// These broadcast, and give expressions. One operand may be a number; two tensors have one type.
template <class A, class B>
  requires detail::NumericOperands<A, B>
auto operator+(A&& a, B&& b) {
  return elementwise(detail::Add{}, std::forward<A>(a), std::forward<B>(b));
}

template <class A, class B>
  requires detail::NumericOperands<A, B>
auto operator-(A&& a, B&& b) {
  return elementwise(detail::Subtract{}, std::forward<A>(a), std::forward<B>(b));
}

template <class A, class B>
  requires detail::NumericOperands<A, B>
auto operator*(A&& a, B&& b) {
  return elementwise(detail::Multiply{}, std::forward<A>(a), std::forward<B>(b));
}

/// For floating-point tensors; integers have `floor_divide`.
template <class A, class B>
  requires detail::FloatingOperands<A, B>
auto operator/(A&& a, B&& b) {
  return elementwise(detail::Divide{}, std::forward<A>(a), std::forward<B>(b));
}

template <TensorLike X>
  requires(!BoolTensor<X>)
auto operator-(X&& x) {
  return elementwise(detail::Negate{}, std::forward<X>(x));
}

/// The base or the exponent may be a number.
template <class A, class B>
  requires detail::FloatingOperands<A, B>
auto pow(A&& base, B&& exponent) {
  return elementwise(detail::Power{}, std::forward<A>(base), std::forward<B>(exponent));
}

/// start + weight * (end - start)
template <FloatingTensor A, FloatingTensor B, TensorOrScalar W>
auto lerp(A&& start, B&& end, W&& weight) {
  return elementwise(detail::Lerp{}, std::forward<A>(start), std::forward<B>(end),
                     std::forward<W>(weight));
}

/// Integer division that rounds down, as Python's `//` does.
template <IndexTensor X>
auto floor_divide(X&& x, Index divisor) {
  require(divisor > 0, "floor_divide", "the divisor must be positive, not ", divisor);
  return elementwise(detail::FloorDivide{}, std::forward<X>(x), divisor);
}

/// What `floor_divide` leaves: from 0 to `divisor - 1`.
template <IndexTensor X>
auto remainder(const X& x, Index divisor) {
  require(divisor > 0, "remainder", "the divisor must be positive, not ", divisor);
  return x - floor_divide(x, divisor) * divisor;
}

// These rebind `x`. Every other handle, and the tape, keeps the old value.

template <detail::Rebindable X, TensorOrScalar Y>
X& operator+=(X& x, Y&& y) {
  return x = x + std::forward<Y>(y);
}

template <detail::Rebindable X, TensorOrScalar Y>
X& operator-=(X& x, Y&& y) {
  return x = x - std::forward<Y>(y);
}

template <detail::Rebindable X, TensorOrScalar Y>
X& operator*=(X& x, Y&& y) {
  return x = x * std::forward<Y>(y);
}

template <detail::Rebindable X, TensorOrScalar Y>
X& operator/=(X& x, Y&& y) {
  return x = x / std::forward<Y>(y);
}

}  // namespace retape
