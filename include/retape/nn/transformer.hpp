// A transformer block.
#pragma once

#include <concepts>

#include "retape/nn/attention.hpp"
#include "retape/nn/dropout.hpp"
#include "retape/nn/feed_forward.hpp"
#include "retape/nn/normalization.hpp"

namespace retape::nn {

struct TransformerBlockOptions {
  /// Pre-norm, `x + f(norm(x))`, as in ViT; with false post-norm, `norm(x + f(x))`, as in BERT.
  bool norm_first = true;
  Activation activation = Activation::gelu;
  /// Of each branch's result.
  double dropout = 0;
  double attention_dropout = 0;
  double drop_path = 0;
  double layer_norm_eps = 1e-5;
  bool qkv_bias = true;
};

/// Self-attention, then a feed-forward network, over [batch, length, width].
template <Floating T, DeviceTag Device = Cpu,
          std::constructible_from<Index, Index, MultiheadAttentionOptions> Attention =
              MultiheadAttention<T, Device>>
struct TransformerBlock {
  LayerNorm<T, Device> attention_norm;
  Attention attention;
  LayerNorm<T, Device> mlp_norm;
  FeedForward<T, Device> mlp;
  Dropout dropout;
  DropPath drop_path;
  bool norm_first = true;

  TransformerBlock() = default;
  TransformerBlock(Index width, Index heads, Index mlp_width, TransformerBlockOptions options = {})
      : attention_norm(width, options.layer_norm_eps),
        attention(width, heads,
                  {.dropout = options.attention_dropout, .qkv_bias = options.qkv_bias}),
        mlp_norm(width, options.layer_norm_eps),
        mlp(width, mlp_width, options.activation),
        dropout{options.dropout},
        drop_path{options.drop_path},
        norm_first(options.norm_first) {}

  void visit(auto& member) {
    member("attention_norm", attention_norm);
    member("attention", attention);
    member("mlp_norm", mlp_norm);
    member("mlp", mlp);
    member("dropout", dropout);
    member("drop_path", drop_path);
    member("norm_first", norm_first);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x,
                               const AttentionMask<T, Device>& mask = {}) const {
    if (norm_first) {
      const auto mixed = mlp_norm(x, dropped(attention(attention_norm(x), mask)));
      return mixed.sum + dropped(mlp(mixed.output));
    }
    const auto mixed = attention_norm(x, dropped(attention(x, mask))).output;
    return mlp_norm(mixed, dropped(mlp(mixed))).output;
  }

 private:
  Tensor<T, Device> dropped(const Tensor<T, Device>& branch) const {
    return drop_path(dropout(branch));
  }
};

}  // namespace retape::nn
