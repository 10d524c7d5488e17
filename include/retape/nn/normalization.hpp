// Normalization layers that keep no statistics.
#pragma once

#include <concepts>

#include "retape/ops/normalization.hpp"
#include "retape/tensor/creation.hpp"
#include "retape/tensor/parameter.hpp"

namespace retape::nn {

// An epsilon must be a floating-point number, so that `LayerNorm({4, 5})` can only mean a shape.

/// `layer_norm` over the last axes. The weight starts at 1 and the bias at 0.
template <Floating T, DeviceTag Device = Cpu>
struct LayerNorm {
  Parameter<T, Device> weight;
  Parameter<T, Device> bias;
  double eps = 1e-5;

  LayerNorm() = default;
  template <std::floating_point Epsilon = double>
  LayerNorm(const Shape& normalized_shape, Epsilon epsilon = 1e-5)
      : weight(ones<T, Device>(normalized_shape)),
        bias(zeros<T, Device>(normalized_shape)),
        eps(epsilon) {}
  template <std::floating_point Epsilon = double>
  LayerNorm(Index width, Epsilon epsilon = 1e-5) : LayerNorm(Shape{width}, epsilon) {}

  void visit(auto& member) {
    member("weight", weight);
    member("bias", bias);
    member("eps", eps);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const {
    return layer_norm(x, weight.shape(), weight, bias, eps);
  }

  /// The norm of `x + residual` and that sum, in one pass.
  Normalized<T, Device> operator()(const Tensor<T, Device>& x,
                                   const Tensor<T, Device>& residual) const {
    return add_layer_norm(x, residual, weight.shape(), weight, bias, eps);
  }
};

/// `rms_norm` over the last axes, called as a `LayerNorm` is. The weight starts at 1.
template <Floating T, DeviceTag Device = Cpu>
struct RMSNorm {
  Parameter<T, Device> weight;
  double eps = 1e-6;

  RMSNorm() = default;
  template <std::floating_point Epsilon = double>
  RMSNorm(const Shape& normalized_shape, Epsilon epsilon = 1e-6)
      : weight(ones<T, Device>(normalized_shape)), eps(epsilon) {}
  template <std::floating_point Epsilon = double>
  RMSNorm(Index width, Epsilon epsilon = 1e-6) : RMSNorm(Shape{width}, epsilon) {}

  void visit(auto& member) {
    member("weight", weight);
    member("eps", eps);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const {
    return rms_norm(x, weight.shape(), weight, eps);
  }

  Normalized<T, Device> operator()(const Tensor<T, Device>& x,
                                   const Tensor<T, Device>& residual) const {
    return add_rms_norm(x, residual, weight.shape(), weight, eps);
  }
};

}  // namespace retape::nn
