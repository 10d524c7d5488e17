#pragma once

#include <cstdint>

#include "retape/nn/dropout.hpp"
#include "retape/nn/linear.hpp"
#include "retape/tensor/activations.hpp"

namespace retape::nn {

/// Each stands for the function of that name.
enum class Activation : std::uint8_t { gelu, gelu_tanh, relu, silu, quick_gelu };

/// An activation that is chosen at run time.
template <FloatingTensor X>
TensorOf<X> activate(const X& input, Activation activation) {
  const TensorOf<X> x = input;
  if (activation == Activation::gelu_tanh) return gelu_tanh(x);
  if (activation == Activation::relu) return relu(x);
  if (activation == Activation::silu) return silu(x);
  if (activation == Activation::quick_gelu) return quick_gelu(x);
  return gelu(x);
}

/// A transformer's MLP, `down(dropout(activation(up(x))))`, over [..., width].
template <Floating T, DeviceTag Device = Cpu>
struct FeedForward {
  Linear<T, Device> up, down;
  Activation activation = Activation::gelu;
  Dropout dropout{0};  ///< between the two layers

  FeedForward() = default;

  FeedForward(Index width, Index hidden_width, Activation function = Activation::gelu,
              double hidden_dropout = 0)
      : up(width, hidden_width),
        down(hidden_width, width),
        activation(function),
        dropout{hidden_dropout} {}

  void visit(auto& member) {
    member("up", up);
    member("down", down);
    member("activation", activation);
    member("dropout", dropout);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const {
    return down(dropout(activate(up(x), activation)));
  }
};

}  // namespace retape::nn
