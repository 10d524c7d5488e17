// What <cmath>, <limits> and <numbers> offer, for symbols. Functors call `std::exp(x)` by that
// name, so the overloads have to be visible in namespace std. They take nothing but symbols, and so
// change the meaning of no other call.
#pragma once

#include <cmath>
#include <cstdlib>
#include <limits>
#include <numbers>

#include "retape/higher_order/symbols/symbol.hpp"

namespace retape::detail::symbolic {

template <class A, class B>
concept EitherSymbolic = Symbolic<A> || Symbolic<B>;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RETAPE_OF_ONE(function, formula)  \
  template <Symbolic S>                   \
  RETAPE_HOST_DEVICE auto function(S x) { \
    return formula;                       \
  }
#define RETAPE_OF_TWO(function, formula)                  \
  template <class A, class B>                             \
    requires EitherSymbolic<A, B>                         \
  RETAPE_HOST_DEVICE Symbol function(A first, B second) { \
    const Symbol a = first;                               \
    const Symbol b = second;                              \
    return formula;                                       \
  }
// NOLINTEND(bugprone-macro-parentheses)

RETAPE_OF_ONE(abs, fabs(x))
RETAPE_OF_ONE(isnan, x != x)  // NOLINT(misc-redundant-expression)
RETAPE_OF_ONE(isinf, fabs(x) == __builtin_inf())
RETAPE_OF_ONE(isfinite, fabs(x) < __builtin_inf())
RETAPE_OF_ONE(signbit, x < 0 || 1 / x < 0)
RETAPE_OF_ONE(rint, nearbyint(x))
RETAPE_OF_ONE(trunc, x < 0 ? ceil(x) : floor(x))
RETAPE_OF_ONE(round, fabs(x - trunc(x)) < 0.5 ? trunc(x) : x < 0 ? floor(x) : ceil(x))
RETAPE_OF_ONE(exp2, exp(std::numbers::ln2* x))
RETAPE_OF_ONE(log2, std::numbers::log2e* log(x))
RETAPE_OF_ONE(log10, std::numbers::log10e* log(x))
RETAPE_OF_ONE(cbrt, x < 0 ? -pow(-x, 1.0 / 3) : pow(x, 1.0 / 3))
RETAPE_OF_ONE(erfc, 2 * normal_cdf(-std::numbers::sqrt2 * x))
RETAPE_OF_ONE(sinh, (expm1(x) - expm1(-x)) / 2)
RETAPE_OF_ONE(cosh, (exp(x) + exp(-x)) / 2)
RETAPE_OF_ONE(asinh, x < 0 ? -log1p(x * x / (1 + sqrt(1 + x * x)) - x)
                           : log1p(x * x / (1 + sqrt(1 + x * x)) + x))
RETAPE_OF_ONE(acosh, log(x + sqrt((x - 1) * (x + 1))))
RETAPE_OF_ONE(atanh, (log1p(x) - log1p(-x)) / 2)
RETAPE_OF_TWO(fmax, a < b || isnan(a) ? b : a)
RETAPE_OF_TWO(fmin, b < a || isnan(a) ? b : a)
RETAPE_OF_TWO(hypot, fabs(b) < fabs(a) ? fabs(a) * sqrt(1 + pow(b / a, 2))
                     : b == 0          ? fabs(a)
                                       : fabs(b) * sqrt(1 + pow(a / b, 2)))
RETAPE_OF_TWO(copysign, signbit(a) == signbit(b) ? a : -a)
RETAPE_OF_TWO(atan2, fabs(b) < fabs(a) ? copysign(std::numbers::pi / 2, a) - atan(b / a)
                     : b < 0           ? copysign(std::numbers::pi, a) + atan(a / b)
                     : b > 0           ? atan(a / b)
                                       : Symbol(0))
#undef RETAPE_OF_ONE
#undef RETAPE_OF_TWO

template <class A, class B, class C>
  requires EitherSymbolic<A, B> || Symbolic<C>
RETAPE_HOST_DEVICE Symbol fma(A a, B b, C c) {
  return Symbol(a) * b + c;
}

}  // namespace retape::detail::symbolic

// NOLINTBEGIN(bugprone-std-namespace-modification, bugprone-macro-parentheses)
namespace std {

#define RETAPE_USE(function) using retape::detail::symbolic::function;
// clang-format off
RETAPE_USE(abs) RETAPE_USE(acos) RETAPE_USE(acosh) RETAPE_USE(asin) RETAPE_USE(asinh)
RETAPE_USE(atan) RETAPE_USE(atan2) RETAPE_USE(atanh) RETAPE_USE(cbrt) RETAPE_USE(ceil)
RETAPE_USE(copysign) RETAPE_USE(cos) RETAPE_USE(cosh) RETAPE_USE(erf) RETAPE_USE(erfc)
RETAPE_USE(exp) RETAPE_USE(exp2) RETAPE_USE(expm1) RETAPE_USE(fabs) RETAPE_USE(floor)
RETAPE_USE(fma) RETAPE_USE(fmax) RETAPE_USE(fmin) RETAPE_USE(hypot)
RETAPE_USE(isfinite) RETAPE_USE(isinf) RETAPE_USE(isnan) RETAPE_USE(log) RETAPE_USE(log10)
RETAPE_USE(log1p) RETAPE_USE(log2) RETAPE_USE(nearbyint) RETAPE_USE(pow) RETAPE_USE(rint)
RETAPE_USE(round) RETAPE_USE(signbit) RETAPE_USE(sin) RETAPE_USE(sinh) RETAPE_USE(sqrt)
RETAPE_USE(tan) RETAPE_USE(tanh) RETAPE_USE(trunc)
#undef RETAPE_USE
    // clang-format on

    /// The primary template would give 0 for each of these.
    template <>
    struct numeric_limits<retape::detail::symbolic::Symbol> : numeric_limits<double> {
#define RETAPE_LIMIT(function)                                                            \
  RETAPE_HOST_DEVICE static constexpr retape::detail::symbolic::Symbol function() {       \
    return retape::detail::symbolic::Symbol::constant(numeric_limits<double>::function(), \
                                                      numeric_limits<float>::function()); \
  }
  RETAPE_LIMIT(min)
  RETAPE_LIMIT(max)
  RETAPE_LIMIT(lowest)
  RETAPE_LIMIT(epsilon)
  RETAPE_LIMIT(denorm_min)
  RETAPE_LIMIT(infinity)
  RETAPE_LIMIT(quiet_NaN)
#undef RETAPE_LIMIT
};

namespace numbers {
#define RETAPE_NUMBER(name)                                                                      \
  template <>                                                                                    \
  inline constexpr retape::detail::symbolic::Symbol name##_v<retape::detail::symbolic::Symbol> = \
      name;
// clang-format off
RETAPE_NUMBER(e) RETAPE_NUMBER(egamma) RETAPE_NUMBER(inv_pi) RETAPE_NUMBER(inv_sqrt3)
RETAPE_NUMBER(inv_sqrtpi) RETAPE_NUMBER(ln10) RETAPE_NUMBER(ln2) RETAPE_NUMBER(log10e)
RETAPE_NUMBER(log2e) RETAPE_NUMBER(phi) RETAPE_NUMBER(pi) RETAPE_NUMBER(sqrt2) RETAPE_NUMBER(sqrt3)
#undef RETAPE_NUMBER
// clang-format on
}  // namespace numbers

}  // namespace std
// NOLINTEND(bugprone-std-namespace-modification, bugprone-macro-parentheses)
