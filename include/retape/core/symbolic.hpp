// The functions of one number that functors can call on a symbol. higher_order/ runs functors on
// symbols to learn their formulas. These declarations stand here because a call such as
// `math::exp(x)` finds only what was declared before the functor.
#pragma once

#include <cstdint>

#include "retape/core/macros.hpp"

// clang-format off
#define RETAPE_UNARY_PRIMITIVES(MARK)                                                        \
  MARK(acos) MARK(asin) MARK(atan) MARK(ceil) MARK(cos) MARK(erf) MARK(exp) MARK(expm1)      \
  MARK(fabs) MARK(floor) MARK(log) MARK(log1p) MARK(nearbyint) MARK(normal_cdf) MARK(sigmoid) \
  MARK(sin) MARK(softplus) MARK(sqrt) MARK(tan) MARK(tanh)
// clang-format on

namespace retape::detail {

template <class S>
concept Symbolic = S::is_symbolic;

/// What a formula is made of. A comparison gives 1 or 0.
enum class Primitive : std::uint8_t {
  constant,
  input,
  output,
  argument,  ///< stands for its operand inside one call of a function
  call,      ///< has its operand's value, and derivatives of its own
  add,
  subtract,
  multiply,
  gate,  ///< a product that is 0 if its second factor is, even for an infinite first one
  divide,
  negate,
  pow,
  less,
  less_equal,
  equal,
  select,
#define RETAPE_NAME(function) function,
  RETAPE_UNARY_PRIMITIVES(RETAPE_NAME)
#undef RETAPE_NAME
};

namespace symbolic {

#define RETAPE_DEFINE(function)           \
  template <Symbolic S>                   \
  RETAPE_HOST_DEVICE S function(S x) {    \
    return S::of(Primitive::function, x); \
  }
RETAPE_UNARY_PRIMITIVES(RETAPE_DEFINE)
#undef RETAPE_DEFINE

template <Symbolic S>
RETAPE_HOST_DEVICE S exp_of_negative(S x) {
  return symbolic::exp(x);
}

template <class A, class B>
  requires Symbolic<A> || Symbolic<B>
RETAPE_HOST_DEVICE auto pow(A base, B exponent) {
  if constexpr (Symbolic<A>) {
    return A::of(Primitive::pow, base, exponent);
  } else {
    return B::of(Primitive::pow, base, exponent);
  }
}

}  // namespace symbolic
}  // namespace retape::detail
