#pragma once

#include <cstdint>

#include "retape/nn/linear.hpp"
#include "retape/tensor/activations.hpp"

namespace retape::nn {

enum class Activation : std::uint8_t { gelu, gelu_tanh, relu, silu };

template <Floating T, DeviceTag Device = Cpu>
struct FeedForward {
  Linear<T, Device> up, down;
  Activation activation = Activation::gelu;

  FeedForward() = default;
  FeedForward(Index width, Index hidden_width, Activation function = Activation::gelu)
      : up(width, hidden_width), down(hidden_width, width), activation(function) {}

  void visit(auto& member) {
    member("up", up);
    member("down", down);
    member("activation", activation);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const { return down(activate(up(x))); }

 private:
  Tensor<T, Device> activate(const Tensor<T, Device>& x) const {
    if (activation == Activation::gelu_tanh) return gelu_tanh(x);
    if (activation == Activation::relu) return relu(x);
    if (activation == Activation::silu) return silu(x);
    return gelu(x);
  }
};

}  // namespace retape::nn
