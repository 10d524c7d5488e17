// What an attention layer's queries may see, and attention between projected tokens.
#pragma once

#include <array>

#include "retape/ops/attention.hpp"
#include "retape/ops/concat.hpp"
#include "retape/ops/varlen_attention.hpp"

namespace retape {
namespace nn {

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
  /// With offsets, the input is packed: [tokens, width], and each token sees its own sequence. Of
  /// the fields above, only `is_causal` applies then.
  SequenceOffsets offsets{};
  /// Those of the packed context. Cross-attention needs them, and self-attention refuses them.
  SequenceOffsets context_offsets{};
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

/// From and to [batch, length, width], or [tokens, width].
template <Floating T, DeviceTag Device>
Tensor<T, Device> attend(std::array<Tensor<T, Device>, 3> projected, Index heads, double dropout,
                         const nn::AttentionMask<T, Device>& mask) {
  auto& [queries, keys, values] = projected;
  if (mask.offsets.defined()) {
    for (Tensor<T, Device>& x : projected) x = x.reshape({x.size(0), heads, x.size(1) / heads});
    return retape::varlen_attention(queries, keys, values, mask.offsets,
                                    {mask.context_offsets, dropout, mask.is_causal})
        .flatten(1);
  }
  for (Tensor<T, Device>& x : projected) {
    x = x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}).transpose(1, 2);
  }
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
}  // namespace retape
