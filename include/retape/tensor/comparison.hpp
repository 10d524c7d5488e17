// Comparisons and logic. They give a Tensor<bool> at once, which is not on the tape.
#pragma once

#include "retape/tensor/arithmetic.hpp"

namespace retape {

namespace detail {

struct Equal {
  static constexpr std::string_view name = "eq";
  RETAPE_HOST_DEVICE bool value(auto a, auto b) const { return a == b; }
};

struct NotEqual {
  static constexpr std::string_view name = "ne";
  RETAPE_HOST_DEVICE bool value(auto a, auto b) const { return a != b; }
};

struct Less {
  static constexpr std::string_view name = "lt";
  RETAPE_HOST_DEVICE bool value(auto a, auto b) const { return a < b; }
};

struct LessEqual {
  static constexpr std::string_view name = "le";
  RETAPE_HOST_DEVICE bool value(auto a, auto b) const { return a <= b; }
};

struct Greater {
  static constexpr std::string_view name = "gt";
  RETAPE_HOST_DEVICE bool value(auto a, auto b) const { return a > b; }
};

struct GreaterEqual {
  static constexpr std::string_view name = "ge";
  RETAPE_HOST_DEVICE bool value(auto a, auto b) const { return a >= b; }
};

struct And {
  static constexpr std::string_view name = "logical_and";
  RETAPE_HOST_DEVICE bool value(auto a, auto b) const { return a && b; }
};

struct Or {
  static constexpr std::string_view name = "logical_or";
  RETAPE_HOST_DEVICE bool value(auto a, auto b) const { return a || b; }
};

struct Xor : NotEqual {
  static constexpr std::string_view name = "logical_xor";
};

}  // namespace detail

/// Element by element, with broadcasting. One operand may be a number.
template <class A, class B>
  requires detail::Operands<A, B>
auto operator==(const A& a, const B& b) {
  return detail::predicate(detail::Equal{}, a, b);
}

template <class A, class B>
  requires detail::Operands<A, B>
auto operator!=(const A& a, const B& b) {
  return detail::predicate(detail::NotEqual{}, a, b);
}

template <class A, class B>
  requires detail::Operands<A, B>
auto operator<(const A& a, const B& b) {
  return detail::predicate(detail::Less{}, a, b);
}

template <class A, class B>
  requires detail::Operands<A, B>
auto operator<=(const A& a, const B& b) {
  return detail::predicate(detail::LessEqual{}, a, b);
}

template <class A, class B>
  requires detail::Operands<A, B>
auto operator>(const A& a, const B& b) {
  return detail::predicate(detail::Greater{}, a, b);
}

template <class A, class B>
  requires detail::Operands<A, B>
auto operator>=(const A& a, const B& b) {
  return detail::predicate(detail::GreaterEqual{}, a, b);
}

/// And, or, exclusive or and not, of masks.
template <BoolTensor A, BoolTensor B>
auto operator&(const A& a, const B& b) {
  return detail::predicate(detail::And{}, a, b);
}

template <BoolTensor A, BoolTensor B>
auto operator|(const A& a, const B& b) {
  return detail::predicate(detail::Or{}, a, b);
}

template <BoolTensor A, BoolTensor B>
auto operator^(const A& a, const B& b) {
  return detail::predicate(detail::Xor{}, a, b);
}

template <BoolTensor X>
TensorOf<X> operator!(const X& x) {
  return detail::predicate(detail::Equal{}, x, false);
}

template <BoolTensor X>
TensorOf<X> operator~(const X& x) {
  return !x;
}

/// These give masks of the shape of `x`.
template <FloatingTensor X>
Tensor<bool, DeviceOf<X>> isnan(const X& x) {
  return detail::predicate(detail::NotEqual{}, x, x);
}

template <FloatingTensor X>
Tensor<bool, DeviceOf<X>> isinf(const X& x) {
  return (x == detail::math::infinity<double>) | (x == -detail::math::infinity<double>);
}

template <FloatingTensor X>
Tensor<bool, DeviceOf<X>> isfinite(const X& x) {
  return (x < detail::math::infinity<double>)&(x > -detail::math::infinity<double>);
}

}  // namespace retape
