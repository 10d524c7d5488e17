// Multi-head attention as a layer.
#pragma once

#include <array>

#include "retape/nn/linear.hpp"
#include "retape/ops/attention.hpp"
#include "retape/ops/concat.hpp"

namespace retape {
namespace nn {

struct MultiheadAttentionOptions {
  /// Of the attention probabilities, while training.
  double dropout = 0;
  bool bias = true;
  /// With false, only the output's projection can have a bias.
  bool qkv_bias = true;
  /// The width of the context in cross-attention; 0 means `embed_dim`.
  Index context_dim = 0;
};

/// One layer's keys and values of the tokens so far, [batch, heads, length, width].
template <Floating T, DeviceTag Device = Cpu>
struct KeyValueCache {
  Tensor<T, Device> keys{};
  Tensor<T, Device> values{};

  /// The number of tokens so far.
  Index length() const { return keys.defined() ? keys.size(2) : 0; }
};

/// What a layer's queries may see. The first fields are those of `AttentionOptions`.
template <Floating T, DeviceTag Device = Cpu>
struct AttentionMask {
  Tensor<bool, Device> key_padding_mask{};
  Tensor<T, Device> bias{};
  bool is_causal = false;
  /// Earlier tokens, which the call's own join; masks cover both. After the first call, a causal
  /// layer takes one token at a time.
  KeyValueCache<T, Device>* cache = nullptr;
};

}  // namespace nn

namespace detail {

inline void check_heads(std::string_view layer, Index width, Index heads) {
  require(heads > 0 && width % heads == 0, layer, "the width ", width,
          " must be a multiple of the ", heads, " heads");
}

/// From and to [batch, length, width].
template <Floating T, DeviceTag Device>
Tensor<T, Device> attend(std::array<Tensor<T, Device>, 3> projected, Index heads, double dropout,
                         const nn::AttentionMask<T, Device>& mask) {
  for (Tensor<T, Device>& x : projected) {
    x = x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}).transpose(1, 2);
  }
  auto& [queries, keys, values] = projected;
  const bool continues = mask.cache != nullptr && mask.cache->length() > 0;
  if (continues) {
    require(!mask.is_causal || queries.size(2) == 1, "attention",
            "after the first call with a cache, a causal layer takes one token at a time, not ",
            queries.size(2));
    keys = concat({mask.cache->keys, keys}, 2);
    values = concat({mask.cache->values, values}, 2);
  }
  if (mask.cache != nullptr) *mask.cache = {keys, values};
  return scaled_dot_product_attention(queries, keys, values,
                                      {.key_padding_mask = mask.key_padding_mask,
                                       .bias = mask.bias,
                                       .dropout_p = dropout,
                                       .is_causal = mask.is_causal && !continues})
      .transpose(1, 2)
      .flatten(2);
}

}  // namespace detail

namespace nn {

/// Self- or cross-attention over [batch, length, width].
template <Floating T, DeviceTag Device = Cpu>
struct MultiheadAttention {
  Linear<T, Device> query, key, value, output;
  Index num_heads = 1;
  double dropout = 0;
  bool training = true;

  MultiheadAttention() = default;

  MultiheadAttention(Index embed_dim, Index heads, MultiheadAttentionOptions options = {})
      : query(embed_dim, embed_dim, options.bias && options.qkv_bias),
        key(options.context_dim != 0 ? options.context_dim : embed_dim, embed_dim,
            query.bias.defined()),
        value(key.weight.size(1), embed_dim, query.bias.defined()),
        output(embed_dim, embed_dim, options.bias),
        num_heads(heads),
        dropout(options.dropout) {
    detail::check_heads("MultiheadAttention", embed_dim, heads);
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
    return output(detail::attend<T, Device>({query(x), key(context), value(context)}, num_heads,
                                            training ? dropout : 0, mask));
  }
};

/// Self-attention with one projection for queries, keys and values, in that order.
template <Floating T, DeviceTag Device = Cpu>
struct PackedAttention {
  Linear<T, Device> qkv, output;
  Index num_heads = 1;
  double dropout = 0;
  bool training = true;

  PackedAttention() = default;

  PackedAttention(Index embed_dim, Index heads, MultiheadAttentionOptions options = {})
      : qkv(embed_dim, 3 * embed_dim, options.bias && options.qkv_bias),
        output(embed_dim, embed_dim, options.bias),
        num_heads(heads),
        dropout(options.dropout) {
    detail::check_heads("PackedAttention", embed_dim, heads);
    require(options.context_dim == 0, "PackedAttention", "it takes no context");
  }

  void visit(auto& member) {
    member("qkv", qkv);
    member("output", output);
    member("num_heads", num_heads);
    member("dropout", dropout);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x,
                               const AttentionMask<T, Device>& mask = {}) const {
    require(x.dim() == 3, "PackedAttention", "an input of shape ", x.shape(),
            " must be [batch, length, width]");
    const Tensor<T, Device> all = qkv(x);
    const auto part = [&](Index k) { return all.narrow(2, k * x.size(2), x.size(2)); };
    return output(detail::attend<T, Device>({part(0), part(1), part(2)}, num_heads,
                                            training ? dropout : 0, mask));
  }
};

}  // namespace nn
}  // namespace retape
