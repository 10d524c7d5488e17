// Multi-head attention as a layer.
#pragma once

#include "retape/nn/attention_mask.hpp"
#include "retape/nn/linear.hpp"

namespace retape::nn {

struct MultiheadAttentionOptions {
  /// Of the attention probabilities, while training.
  double dropout = 0;
  bool bias = true;
  /// With false, only the output's projection can have a bias.
  bool qkv_bias = true;
  /// The width of the context in cross-attention; 0 means `embed_dim`.
  Index context_dim = 0;
};

/// Self- or cross-attention over [batch, length, width], or over packed sequences.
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
    return output(attend(x, mask));
  }

  /// Queries come from `x`, keys and values from `context`.
  Tensor<T, Device> operator()(const Tensor<T, Device>& x, const Tensor<T, Device>& context,
                               const AttentionMask<T, Device>& mask = {}) const {
    return output(attend(x, context, mask));
  }

  /// The heads' results side by side, before the layer `output`.
  Tensor<T, Device> attend(const Tensor<T, Device>& x, const AttentionMask<T, Device>& mask) const {
    detail::check_tokens(name, x.shape(), mask);
    // A loss may read the cache alone, and must then leave the queries without a gradient.
    if (mask.cache != nullptr) return attend(x, x, mask);
    return detail::attend(project(x, query, key, value), num_heads, training ? dropout : 0, mask);
  }

  Tensor<T, Device> attend(const Tensor<T, Device>& x, const Tensor<T, Device>& context,
                           const AttentionMask<T, Device>& mask) const {
    detail::check_tokens(name, x.shape(), mask, true);
    detail::check_tokens(name, context.shape(), mask, true);
    return detail::attend<T, Device>({query(x), key(context), value(context)}, num_heads,
                                     training ? dropout : 0, mask);
  }

 private:
  static constexpr std::string_view name = "MultiheadAttention";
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
    return output(attend(x, mask));
  }

  /// The heads' results side by side, before the layer `output`.
  Tensor<T, Device> attend(const Tensor<T, Device>& x, const AttentionMask<T, Device>& mask) const {
    detail::check_tokens("PackedAttention", x.shape(), mask);
    const Tensor<T, Device> all = qkv(x);
    const auto part = [&](Index k) { return all.narrow(-1, k * x.size(-1), x.size(-1)); };
    return detail::attend<T, Device>({part(0), part(1), part(2)}, num_heads, training ? dropout : 0,
                                     mask);
  }
};

}  // namespace retape::nn
