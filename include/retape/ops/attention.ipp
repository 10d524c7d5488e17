#pragma once

#include "retape/ops/attention.hpp"

namespace retape::detail {

RETAPE_INLINE void check_head_groups(std::string_view op, Index heads, Index key_heads) {
  require(heads == key_heads || (key_heads > 0 && heads > key_heads && heads % key_heads == 0), op,
          "the query's ", heads, " heads must be a multiple of the key's ", key_heads);
}

RETAPE_INLINE CausalMask causal_mask(bool is_causal, Index offset, std::optional<Index> window,
                                     Index queries, Index keys) {
  constexpr std::string_view op = "attention";
  require(is_causal || (offset == 0 && !window), op, window ? "sliding_window" : "causal_offset",
          " needs is_causal");
  require(offset >= 0 && offset <= keys, op, "causal_offset is ", offset,
          ", but it must lie between 0 and the ", keys, " keys");
  require(window.value_or(1) > 0, op, "sliding_window is ", window.value_or(0),
          ", but it must be 1 or more");
  if (window && *window < queries + offset) return {true, offset, *window};
  if (offset > 0 && offset + 1 >= keys) return {};
  return {is_causal, offset};
}

RETAPE_INLINE void check_attention(const Shape& q, const Shape& k, const Shape& v,
                                   const Shape* bias, const Shape* padding) {
  constexpr std::string_view op = "attention";
  require(q.rank() == 4 && k.rank() == 4 && v.rank() == 4 && q[0] == k[0] && q[3] == k[3] &&
              k.with(3, 0) == v.with(3, 0),
          op, "query ", q, ", key ", k, " and value ", v,
          " must be [batch, heads, queries, width], [batch, heads, keys, width] and "
          "[batch, heads, keys, value width]");
  check_head_groups(op, q[1], k[1]);
  const Shape scores = q.with(3, k[2]);
  if (bias != nullptr) {
    require(try_broadcast(*bias, scores) == scores, op, "a bias of shape ", *bias,
            " must broadcast to the scores' ", scores);
  }
  if (padding != nullptr) {
    require(*padding == Shape{k[0], k[2]}, op, "a key_padding_mask of shape ", *padding,
            " must be [batch, keys], here ", Shape{k[0], k[2]});
  }
}

}  // namespace retape::detail
