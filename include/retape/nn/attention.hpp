#pragma once

#include "retape/nn/linear.hpp"
#include "retape/ops/attention.hpp"

namespace retape::nn {

struct MultiheadAttentionOptions {
  /// Of the attention probabilities, while training.
  double dropout = 0;
  bool bias = true;
  /// The width of the context in cross-attention; 0 means `embed_dim`.
  Index context_dim = 0;
};

/// What a layer's queries may see. The fields are those of `AttentionOptions`.
template <Floating T, DeviceTag Device = Cpu>
struct AttentionMask {
  Tensor<bool, Device> key_padding_mask{};
  Tensor<T, Device> bias{};
  bool is_causal = false;
};

/// Self- or cross-attention over [batch, length, width].
template <Floating T, DeviceTag Device = Cpu>
struct MultiheadAttention {
  Linear<T, Device> query, key, value, output;
  Index num_heads = 1;
  double dropout = 0;
  bool training = true;

  MultiheadAttention() = default;
  MultiheadAttention(Index embed_dim, Index heads, MultiheadAttentionOptions options = {})
      : query(embed_dim, embed_dim, options.bias),
        key(options.context_dim != 0 ? options.context_dim : embed_dim, embed_dim, options.bias),
        value(key.weight.size(1), embed_dim, options.bias),
        output(embed_dim, embed_dim, options.bias),
        num_heads(heads),
        dropout(options.dropout) {
    require(heads > 0 && embed_dim % heads == 0, "MultiheadAttention", "the width ", embed_dim,
            " must be a multiple of the ", heads, " heads");
  }

  void visit(auto& member) {
    member("query", query);
    member("key", key);
    member("value", value);
    member("output", output);
    member("num_heads", num_heads);
    member("dropout", dropout);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x,
                               const AttentionMask<T, Device>& mask = {}) const {
    return (*this)(x, x, mask);
  }

  /// Queries come from `x`, keys and values from `context`.
  Tensor<T, Device> operator()(const Tensor<T, Device>& x, const Tensor<T, Device>& context,
                               const AttentionMask<T, Device>& mask = {}) const {
    require(x.dim() == 3 && context.dim() == 3, "MultiheadAttention", "inputs of shape ", x.shape(),
            " and ", context.shape(), " must be [batch, length, width]");
    const auto queries = split_heads(query(x));
    const auto keys = split_heads(key(context));
    const auto values = split_heads(value(context));
    const auto mixed = scaled_dot_product_attention(queries, keys, values,
                                                    {.key_padding_mask = mask.key_padding_mask,
                                                     .bias = mask.bias,
                                                     .dropout_p = training ? dropout : 0,
                                                     .is_causal = mask.is_causal});
    return output(mixed.transpose(1, 2).flatten(2));
  }

 private:
  Tensor<T, Device> split_heads(const Tensor<T, Device>& x) const {
    return x.reshape({x.size(0), x.size(1), num_heads, x.size(2) / num_heads}).transpose(1, 2);
  }
};

}  // namespace retape::nn
