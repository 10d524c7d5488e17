// The usual functions of one number.
#pragma once

#include <cmath>
#include <numbers>

#include "retape/tensor/arithmetic.hpp"

namespace retape {

namespace detail {

struct Sign {
  static constexpr std::string_view name = "sign";
  static constexpr bool selects = true;
  static constexpr unsigned reads(int /*argument*/) { return 0; }
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    // The product keeps a NaN, and unlike x itself it has no slope for a second derivative to find.
    return pick(x > 0, T{1}, pick(x < 0, static_cast<T>(-1), static_cast<T>(x * 0)));
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T /*x*/) const {
    return 0;
  }
};

struct Floor {
  static constexpr std::string_view name = "floor";
  static constexpr bool selects = true;
  static constexpr unsigned reads(int /*argument*/) { return 0; }
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::floor(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T /*x*/) const {
    return 0;
  }
};

struct Ceil {
  static constexpr std::string_view name = "ceil";
  static constexpr bool selects = true;
  static constexpr unsigned reads(int /*argument*/) { return 0; }
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::ceil(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T /*x*/) const {
    return 0;
  }
};

struct Round {
  static constexpr std::string_view name = "round";
  static constexpr bool selects = true;
  static constexpr unsigned reads(int /*argument*/) { return 0; }
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::nearbyint(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T /*x*/) const {
    return 0;
  }
};

struct Abs {
  static constexpr std::string_view name = "abs";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return pick(x > 0, x, static_cast<T>(0 - x));
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return Sign{}.value(x);
  }
};

struct Square {
  static constexpr std::string_view name = "square";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return static_cast<T>(x * x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return 2 * x;
  }
};

struct Sqrt {
  static constexpr std::string_view name = "sqrt";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::sqrt(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return T{0.5} / math::sqrt(x);
  }
};

struct Rsqrt {
  static constexpr std::string_view name = "rsqrt";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return 1 / math::sqrt(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return T{-0.5} * value(x) / x;
  }
};

struct Reciprocal {
  static constexpr std::string_view name = "reciprocal";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return 1 / x;
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return -value(x) * value(x);
  }
};

struct Exp {
  static constexpr std::string_view name = "exp";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::exp(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return math::exp(x);
  }
};

struct Expm1 {
  static constexpr std::string_view name = "expm1";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::expm1(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return math::exp(x);
  }
};

struct Log {
  static constexpr std::string_view name = "log";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::log(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return 1 / x;
  }
};

struct Log1p {
  static constexpr std::string_view name = "log1p";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::log1p(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return 1 / (1 + x);
  }
};

struct Sin {
  static constexpr std::string_view name = "sin";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::sin(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return math::cos(x);
  }
};

struct Cos {
  static constexpr std::string_view name = "cos";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::cos(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return -math::sin(x);
  }
};

struct Tan {
  static constexpr std::string_view name = "tan";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::tan(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return 1 + value(x) * value(x);
  }
};

struct Asin {
  static constexpr std::string_view name = "asin";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::asin(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return 1 / math::sqrt(1 - x * x);
  }
};

struct Acos {
  static constexpr std::string_view name = "acos";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::acos(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return -1 / math::sqrt(1 - x * x);
  }
};

struct Atan {
  static constexpr std::string_view name = "atan";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::atan(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return 1 / (1 + x * x);
  }
};

struct Tanh {
  static constexpr std::string_view name = "tanh";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::tanh(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return 1 - value(x) * value(x);
  }
};

struct Erf {
  static constexpr std::string_view name = "erf";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::erf(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return 2 * std::numbers::inv_sqrtpi_v<T> * math::exp(-x * x);
  }
};

}  // namespace detail

/// Each of these is PyTorch's function of that name, and gives an expression.
template <TensorLike X>
auto sign(X&& x) {
  return elementwise(detail::Sign{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto floor(X&& x) {
  return elementwise(detail::Floor{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto ceil(X&& x) {
  return elementwise(detail::Ceil{}, std::forward<X>(x));
}

/// Halves go to the even neighbour.
template <FloatingTensor X>
auto round(X&& x) {
  return elementwise(detail::Round{}, std::forward<X>(x));
}

template <TensorLike X>
auto abs(X&& x) {
  return elementwise(detail::Abs{}, std::forward<X>(x));
}

template <TensorLike X>
auto square(X&& x) {
  return elementwise(detail::Square{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto sqrt(X&& x) {
  return elementwise(detail::Sqrt{}, std::forward<X>(x));
}

/// `1 / sqrt(x)`
template <FloatingTensor X>
auto rsqrt(X&& x) {
  return elementwise(detail::Rsqrt{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto reciprocal(X&& x) {
  return elementwise(detail::Reciprocal{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto exp(X&& x) {
  return elementwise(detail::Exp{}, std::forward<X>(x));
}

/// `exp(x) - 1`, precise near 0.
template <FloatingTensor X>
auto expm1(X&& x) {
  return elementwise(detail::Expm1{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto log(X&& x) {
  return elementwise(detail::Log{}, std::forward<X>(x));
}

/// `log(1 + x)`, precise near 0.
template <FloatingTensor X>
auto log1p(X&& x) {
  return elementwise(detail::Log1p{}, std::forward<X>(x));
}

/// Angles are in radians.
template <FloatingTensor X>
auto sin(X&& x) {
  return elementwise(detail::Sin{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto cos(X&& x) {
  return elementwise(detail::Cos{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto tan(X&& x) {
  return elementwise(detail::Tan{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto asin(X&& x) {
  return elementwise(detail::Asin{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto acos(X&& x) {
  return elementwise(detail::Acos{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto atan(X&& x) {
  return elementwise(detail::Atan{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto tanh(X&& x) {
  return elementwise(detail::Tanh{}, std::forward<X>(x));
}

template <FloatingTensor X>
auto erf(X&& x) {
  return elementwise(detail::Erf{}, std::forward<X>(x));
}

}  // namespace retape
