// What an attention layer's queries may see, and attention between projected tokens.
#pragma once

#include <array>
#include <optional>

#include "retape/nn/key_value_cache.hpp"
#include "retape/ops/attention.hpp"
#include "retape/ops/varlen_attention.hpp"

namespace retape {
namespace nn {

/// What a layer's queries may see. The first fields are those of `AttentionOptions`.
template <Floating T, DeviceTag Device = Cpu>
struct AttentionMask {
  Tensor<bool, Device> key_padding_mask{};
  Tensor<T, Device> bias{};
  bool is_causal = false;
  /// Earlier tokens, which the call's own join; masks cover both.
  KeyValueCache<T, Device>* cache = nullptr;
  /// With offsets, the input is packed: [tokens, width], and each token sees its own sequence. Of
  /// the fields above, only `is_causal` applies then.
  SequenceOffsets offsets{};
  /// Those of the packed context. Cross-attention needs them, and self-attention refuses them.
  SequenceOffsets context_offsets{};
  /// With `is_causal`, a token sees only so many tokens, itself included.
  std::optional<Index> sliding_window{};
};

}  // namespace nn

namespace detail {

inline void check_heads(std::string_view layer, Index width, Index heads) {
  require(heads > 0 && width % heads == 0, layer, "the width ", width,
          " must be a multiple of the ", heads, " heads");
}

/// Throws unless an attention layer's input is of the kind that the mask announces.
template <Floating T, DeviceTag Device>
void check_tokens(std::string_view layer, const Shape& shape,
                  const nn::AttentionMask<T, Device>& mask, bool has_context = false) {
  const bool packed = mask.offsets.defined();
  require(shape.rank() == (packed ? 2 : 3), layer, "an input of shape ", shape, " must be ",
          packed ? "[tokens, width], since there are offsets"
                 : "[batch, length, width], or else [tokens, width] with offsets");
  require(mask.context_offsets.defined() == (packed && has_context), layer,
          "context_offsets must be given with offsets and a context, and at no other time");
  require(!packed ||
              (!mask.key_padding_mask.defined() && !mask.bias.defined() && mask.cache == nullptr),
          layer, "offsets cannot be combined with a key_padding_mask, a bias or a cache");
}

}  // namespace detail

namespace nn {

/// Attention between projected tokens, [batch, length, heads, width] or [tokens, heads, width],
/// with all that `mask` asks for. Keys and values may have fewer heads. It returns the heads'
/// results side by side, in one axis.
template <Floating T, DeviceTag Device>
Tensor<T, Device> attend(const Tensor<T, Device>& queries, const Tensor<T, Device>& keys,
                         const Tensor<T, Device>& values, const AttentionMask<T, Device>& mask,
                         double dropout_p = 0) {
  require(queries.dim() >= 3, "attend", "queries of shape ", queries.shape(), " have no heads");
  detail::check_tokens("attend", queries.shape().slice(0, queries.dim() - 1), mask,
                       mask.context_offsets.defined());
  if (mask.offsets.defined()) {
    return varlen_attention(queries, keys, values, mask.offsets,
                            {.key_offsets = mask.context_offsets,
                             .dropout_p = dropout_p,
                             .is_causal = mask.is_causal,
                             .sliding_window = mask.sliding_window})
        .flatten(1);
  }
  const Tensor<T, Device> q = queries.transpose(1, 2);
  Tensor<T, Device> k = keys.transpose(1, 2);
  Tensor<T, Device> v = values.transpose(1, 2);
  AttentionOptions<T, Device> options{.key_padding_mask = mask.key_padding_mask,
                                      .bias = mask.bias,
                                      .dropout_p = dropout_p,
                                      .is_causal = mask.is_causal,
                                      .sliding_window = mask.sliding_window};
  if (mask.cache != nullptr) {
    if (mask.is_causal) options.causal_offset = mask.cache->length();
    mask.cache->append(k, v);
    k = mask.cache->keys;
    v = mask.cache->values;
    // The CPU packs the keys once for each query head. A single token's group of heads can pass for
    // the queries of one head instead.
    if (std::same_as<Device, Cpu> && q.size(2) == 1 && keys.size(1) == 1 && !mask.bias.defined() &&
        dropout_p == 0 && !mask.sliding_window && k.size(1) > 0 && q.size(1) % k.size(1) == 0) {
      const Shape groups{q.size(0), k.size(1), q.size(1) / k.size(1), q.size(3)};
      return scaled_dot_product_attention(q.reshape(groups), k, v, {mask.key_padding_mask})
          .reshape({q.size(0), 1, q.size(1) * v.size(3)});
    }
  }
  return scaled_dot_product_attention(q, k, v, options).transpose(1, 2).flatten(2);
}

}  // namespace nn

namespace detail {

/// `nn::attend` from and to [batch, length, width], or [tokens, width].
template <Floating T, DeviceTag Device>
Tensor<T, Device> attend(std::array<Tensor<T, Device>, 3> projected, Index heads, double dropout,
                         const nn::AttentionMask<T, Device>& mask) {
  for (Tensor<T, Device>& x : projected) {
    Shape shape = x.shape().with(-1, heads);
    shape.push_back(x.size(-1) / heads);
    x = x.reshape(shape);
  }
  return nn::attend(projected[0], projected[1], projected[2], mask, dropout);
}

}  // namespace detail
}  // namespace retape
