// The activations that a model can choose at run time, and that a linear layer can fuse.
#pragma once

#include <cstdint>
#include <numbers>
#include <string_view>

#include "retape/core/math.hpp"

namespace retape {

namespace nn {
/// Each value stands for the function of that name.
enum class Activation : std::uint8_t { gelu, gelu_tanh, relu, silu, quick_gelu };
}  // namespace nn

namespace detail {

struct Relu {
  static constexpr std::string_view name = "relu";
  static constexpr bool selects = true;
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return pick(x < 0, T{0}, x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return pick(x > 0, T{1}, T{0});
  }
};

struct Silu {
  static constexpr std::string_view name = "silu";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return x * math::sigmoid(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return math::sigmoid(x) * (1 + x * (1 - math::sigmoid(x)));
  }
};

struct QuickGelu {
  static constexpr std::string_view name = "quick_gelu";
  template <class T>
  static constexpr T slope = static_cast<T>(1.702);

  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return x * math::sigmoid(slope<T> * x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    const T gate = math::sigmoid(slope<T> * x);
    return gate + x * gate * (1 - gate) * slope<T>;
  }
};

struct Gelu {
  static constexpr std::string_view name = "gelu";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return x * math::normal_cdf(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    constexpr T peak_density = std::numbers::inv_sqrtpi_v<T> / std::numbers::sqrt2_v<T>;
    return math::normal_cdf(x) + x * peak_density * math::exp_of_negative(T{-0.5} * x * x);
  }
};

// (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and keeps its precision in the tail.
struct GeluTanh {
  static constexpr std::string_view name = "gelu_tanh";
  template <class T>
  static constexpr T slope = 2 * std::numbers::sqrt2_v<T> * std::numbers::inv_sqrtpi_v<T>;
  template <class T>
  static constexpr T cubic = static_cast<T>(0.044715);
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return x * math::sigmoid(slope<T> * x * (1 + cubic<T> * x * x));
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    const T gate = math::sigmoid(slope<T> * x * (1 + cubic<T> * x * x));
    // Where the gate is flat, its zero comes first, so that an overflow of x * x cannot meet it.
    const T bend = x * gate * (1 - gate) * slope<T>;
    return gate + bend + 3 * cubic<T> * bend * x * x;
  }
};

/// Calls `use` with the functor that `activation` stands for.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Use>
RETAPE_HOST_DEVICE auto with_activation(nn::Activation activation, const Use& use) {
  if (activation == nn::Activation::gelu_tanh) return use(GeluTanh{});
  if (activation == nn::Activation::relu) return use(Relu{});
  if (activation == nn::Activation::silu) return use(Silu{});
  if (activation == nn::Activation::quick_gelu) return use(QuickGelu{});
  return use(Gelu{});
}

/// The gradient of the activation's input `x`, from that of its result.
template <class Functor, class C>
RETAPE_HOST_DEVICE C activation_grad(Functor functor, C x, C gradient) {
  if constexpr (std::same_as<Functor, Relu>) {
    return pick(x > 0, gradient, C{0});  // a product would turn an infinite gradient into NaN
  } else {
    return gradient * functor.derivative(x);
  }
}

}  // namespace detail
}  // namespace retape
