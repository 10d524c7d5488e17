#pragma once

#include "retape/ops/normalization.hpp"
#include "retape/tensor/creation.hpp"
#include "retape/tensor/parameter.hpp"

namespace retape::nn {

template <Floating T, DeviceTag Device = Cpu>
struct LayerNorm {
  Parameter<T, Device> weight;
  Parameter<T, Device> bias;
  double eps = 1e-5;

  LayerNorm() = default;
  LayerNorm(const Shape& normalized_shape, double epsilon = 1e-5)
      : weight(ones<T, Device>(normalized_shape)),
        bias(zeros<T, Device>(normalized_shape)),
        eps(epsilon) {}
  LayerNorm(Index width, double epsilon = 1e-5) : LayerNorm(Shape{width}, epsilon) {}

  void visit(auto& member) {
    member("weight", weight);
    member("bias", bias);
    member("eps", eps);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const {
    return layer_norm(x, weight.shape(), weight, bias, eps);
  }
};

template <Floating T, DeviceTag Device = Cpu>
struct RMSNorm {
  Parameter<T, Device> weight;
  double eps = 1e-6;

  RMSNorm() = default;
  RMSNorm(const Shape& normalized_shape, double epsilon = 1e-6)
      : weight(ones<T, Device>(normalized_shape)), eps(epsilon) {}
  RMSNorm(Index width, double epsilon = 1e-6) : RMSNorm(Shape{width}, epsilon) {}

  void visit(auto& member) {
    member("weight", weight);
    member("eps", eps);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const {
    return rms_norm(x, weight.shape(), weight, eps);
  }
};

}  // namespace retape::nn
