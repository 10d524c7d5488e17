// A number that stands for any number. A functor that runs on symbols leaves its formula behind,
// and that formula can be differentiated any number of times.
#pragma once

#include <cmath>
#include <numbers>
#include <type_traits>

#include "retape/core/symbolic.hpp"

namespace retape::detail::symbolic {

class Symbol;

template <class T>
T computed(Primitive function, T a, T b) {
  switch (function) {
#define RETAPE_CASE(name) \
  case Primitive::name:   \
    return std::name(a);
    // clang-format off
    RETAPE_CASE(acos) RETAPE_CASE(asin) RETAPE_CASE(atan) RETAPE_CASE(ceil) RETAPE_CASE(cos)
    RETAPE_CASE(erf) RETAPE_CASE(exp) RETAPE_CASE(expm1) RETAPE_CASE(fabs) RETAPE_CASE(floor)
    RETAPE_CASE(log) RETAPE_CASE(log1p) RETAPE_CASE(nearbyint) RETAPE_CASE(sin) RETAPE_CASE(sqrt)
    RETAPE_CASE(tan) RETAPE_CASE(tanh)
    // clang-format on
#undef RETAPE_CASE
                  case Primitive::normal_cdf:
    return std::erfc(-a / std::numbers::sqrt2_v<T>) / 2;
  case Primitive::sigmoid:
    return 1 / (1 + std::exp(-a));
  case Primitive::softplus:
    return std::fmax(a, T{0}) + std::log1p(std::exp(-std::fabs(a)));
    default : return std::pow(a, b);
  }
}

/// Collects what the calling thread does with symbols.
class SymbolSink {
 public:
  static inline thread_local SymbolSink* current = nullptr;

  SymbolSink() = default;
  SymbolSink(const SymbolSink&) = delete;
  SymbolSink& operator=(const SymbolSink&) = delete;
  virtual ~SymbolSink() = default;

  virtual Symbol apply(Primitive primitive, Symbol a, Symbol b) = 0;
  /// Chooses the outcome of a comparison. The functor runs once for each way through its branches.
  virtual bool decide(Primitive comparison, Symbol a, Symbol b) = 0;
};

/// Either a constant or a node of a formula. A constant has its value in both precisions, since one
/// formula serves float and double. The members are marked for both devices only because functors
/// are, and they never run on a GPU.
class Symbol {
 public:
  static constexpr bool is_symbolic = true;

  constexpr Symbol() = default;

  template <class Number>
    requires std::is_arithmetic_v<Number>
  RETAPE_HOST_DEVICE constexpr Symbol(Number number)
      : in_double(static_cast<double>(number)), in_float(static_cast<float>(number)) {}

  RETAPE_HOST_DEVICE static constexpr Symbol constant(double in_double, float in_float) {
    Symbol symbol(in_double);
    symbol.in_float = in_float;
    return symbol;
  }

  /// A function of constants is a constant, so a functor may keep it in a static variable.
  RETAPE_HOST_DEVICE static Symbol of([[maybe_unused]] Primitive primitive, Symbol a,
                                      [[maybe_unused]] Symbol b) {
#ifndef __CUDA_ARCH__
    if (a.is_constant() && b.is_constant()) {
      return constant(computed(primitive, a.in_double, b.in_double),
                      computed(primitive, a.in_float, b.in_float));
    }
    a = SymbolSink::current->apply(primitive, a, b);
#endif
    return a;
  }

  RETAPE_HOST_DEVICE static Symbol of(Primitive primitive, Symbol a) { return of(primitive, a, 0); }

  RETAPE_HOST_DEVICE constexpr bool is_constant() const { return node < 0; }

  // NOLINTBEGIN(bugprone-macro-parentheses)
#define RETAPE_OPERATOR(sign, primitive)                                                       \
  RETAPE_HOST_DEVICE friend constexpr Symbol operator sign(Symbol a, Symbol b) {               \
    if (!a.is_constant() || !b.is_constant()) return of(Primitive::primitive, a, b);           \
    return constant(a.in_double sign b.in_double, a.in_float sign b.in_float);                 \
  }                                                                                            \
  RETAPE_HOST_DEVICE friend constexpr Symbol& operator sign##=(Symbol & a, const Symbol & b) { \
    return a = a sign b;                                                                       \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  RETAPE_OPERATOR(+, add)
  RETAPE_OPERATOR(-, subtract)
  RETAPE_OPERATOR(*, multiply)
  RETAPE_OPERATOR(/, divide)
#undef RETAPE_OPERATOR

  RETAPE_HOST_DEVICE friend constexpr Symbol operator+(Symbol a) { return a; }
  RETAPE_HOST_DEVICE friend constexpr Symbol operator-(Symbol a) {
    return a.is_constant() ? constant(-a.in_double, -a.in_float) : of(Primitive::negate, a);
  }

  RETAPE_HOST_DEVICE friend bool operator==(Symbol a, Symbol b) {
    return holds(Primitive::equal, a, b);
  }
  RETAPE_HOST_DEVICE friend bool operator!=(Symbol a, Symbol b) { return !(a == b); }
  RETAPE_HOST_DEVICE friend bool operator<(Symbol a, Symbol b) {
    return holds(Primitive::less, a, b);
  }
  RETAPE_HOST_DEVICE friend bool operator>(Symbol a, Symbol b) { return b < a; }
  RETAPE_HOST_DEVICE friend bool operator<=(Symbol a, Symbol b) {
    return holds(Primitive::less_equal, a, b);
  }
  RETAPE_HOST_DEVICE friend bool operator>=(Symbol a, Symbol b) { return b <= a; }

  double in_double = 0;
  float in_float = 0;
  int node = -1;

 private:
  RETAPE_HOST_DEVICE static bool holds([[maybe_unused]] Primitive comparison,
                                       [[maybe_unused]] Symbol a, [[maybe_unused]] Symbol b) {
#ifdef __CUDA_ARCH__
    return false;
#else
    if (SymbolSink::current != nullptr) return SymbolSink::current->decide(comparison, a, b);
    if (comparison == Primitive::equal) return a.in_float == b.in_float;
    return comparison == Primitive::less ? a.in_float < b.in_float : a.in_float <= b.in_float;
#endif
  }
};

}  // namespace retape::detail::symbolic
