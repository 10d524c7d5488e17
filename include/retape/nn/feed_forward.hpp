// The MLPs of transformer blocks.
#pragma once

#include "retape/nn/activation.hpp"
#include "retape/nn/dropout.hpp"
#include "retape/nn/linear.hpp"

namespace retape::nn {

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

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const { return fused(x, {}, 0); }

  /// `residual + dropout(mlp(x), dropout_p)`, as part of the last product. The residual may be
  /// undefined.
  Tensor<T, Device> fused(const Tensor<T, Device>& x, const Tensor<T, Device>& residual,
                          double dropout_p) const {
    FusedLinearOptions<T, Device> options{activation, dropout_p, residual};
    if (dropout.rate() == 0) return down.fused(up(x), options);
    options.input_activation.reset();
    return down.fused(dropout(activate(up(x), activation)), options);
  }
};

/// The MLP of Llama and its kin, `down(activation(gate(x)) * up(x))`, over [..., width].
template <Floating T, DeviceTag Device = Cpu>
struct GatedFeedForward {
  Linear<T, Device> gate, up, down;
  Activation activation = Activation::silu;

  GatedFeedForward() = default;

  GatedFeedForward(Index width, Index hidden_width, Activation function = Activation::silu,
                   bool with_bias = false)
      : gate(width, hidden_width, with_bias),
        up(width, hidden_width, with_bias),
        down(hidden_width, width, with_bias),
        activation(function) {}

  void visit(auto& member) {
    member("gate", gate);
    member("up", up);
    member("down", down);
    member("activation", activation);
  }

  /// Adds `residual` as part of the last product, unless it is undefined.
  Tensor<T, Device> operator()(const Tensor<T, Device>& x,
                               const Tensor<T, Device>& residual = {}) const {
    const Tensor<T, Device> gates = gate(x);
    return down.gated(gates, up(x), {activation, residual});
  }
};

}  // namespace retape::nn
