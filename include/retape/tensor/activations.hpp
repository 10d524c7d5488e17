// Activation functions.
#pragma once

#include "retape/core/activations.hpp"
#include "retape/tensor/arithmetic.hpp"

namespace retape {

namespace detail {

struct LeakyRelu {
  static constexpr std::string_view name = "leaky_relu";
  double negative_slope;
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return x * derivative(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return pick(x > 0, T{1}, static_cast<T>(negative_slope));
  }
};

struct Elu {
  static constexpr std::string_view name = "elu";
  double alpha;
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return pick(x > 0, x, static_cast<T>(alpha) * math::expm1(x));
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return pick(x > 0, T{1}, static_cast<T>(alpha) * math::exp(x));
  }
};

struct Sigmoid {
  static constexpr std::string_view name = "sigmoid";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::sigmoid(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return value(x) * (1 - value(x));
  }
};

struct LogSigmoid {
  static constexpr std::string_view name = "logsigmoid";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return -math::softplus(-x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return math::sigmoid(-x);
  }
};

struct Softplus {
  static constexpr std::string_view name = "softplus";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return math::softplus(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return math::sigmoid(x);
  }
};

}  // namespace detail

/// Like all activations, it gives an expression, which fuses with its neighbours.
template <FloatingTensor X>
auto relu(X&& x) {
  return elementwise(detail::Relu{}, std::forward<X>(x));
}

/// Rebinds `x`. Every other handle, and the tape, keeps the old value.
template <detail::Rebindable X>
X& relu_(X& x) {
  return x = relu(x);
}

/// `x` above 0, and `negative_slope * x` elsewhere.
template <FloatingTensor X>
auto leaky_relu(X&& x, double negative_slope = 0.01) {
  return elementwise(detail::LeakyRelu{negative_slope}, std::forward<X>(x));
}

/// `x` above 0, and `alpha * (exp(x) - 1)` elsewhere.
template <FloatingTensor X>
auto elu(X&& x, double alpha = 1) {
  return elementwise(detail::Elu{alpha}, std::forward<X>(x));
}

/// `1 / (1 + exp(-x))`
template <FloatingTensor X>
auto sigmoid(X&& x) {
  return elementwise(detail::Sigmoid{}, std::forward<X>(x));
}

/// `log(sigmoid(x))`, without overflow.
template <FloatingTensor X>
auto logsigmoid(X&& x) {
  return elementwise(detail::LogSigmoid{}, std::forward<X>(x));
}

/// `log(1 + exp(x))`, without overflow: PyTorch's with beta 1.
template <FloatingTensor X>
auto softplus(X&& x) {
  return elementwise(detail::Softplus{}, std::forward<X>(x));
}

/// `x * sigmoid(x)`
template <FloatingTensor X>
auto silu(X&& x) {
  return elementwise(detail::Silu{}, std::forward<X>(x));
}

/// The exact form, with erf.
template <FloatingTensor X>
auto gelu(X&& x) {
  return elementwise(detail::Gelu{}, std::forward<X>(x));
}

/// The approximation of OpenAI's CLIP, `x * sigmoid(1.702 x)`.
template <FloatingTensor X>
auto quick_gelu(X&& x) {
  return elementwise(detail::QuickGelu{}, std::forward<X>(x));
}

/// The approximation with tanh.
template <FloatingTensor X>
auto gelu_tanh(X&& x) {
  return elementwise(detail::GeluTanh{}, std::forward<X>(x));
}

}  // namespace retape
