#pragma once

#include "retape/ops/attention.hpp"

namespace retape::detail {

RETAPE_INLINE void check_attention(const Shape& q, const Shape& k, const Shape& v,
                                   const Shape* bias, const Shape* padding) {
  constexpr std::string_view op = "attention";
  require(q.rank() == 4 && k.rank() == 4 && v.rank() == 4 && q.with(2, 0) == k.with(2, 0) &&
              k.with(3, 0) == v.with(3, 0),
          op, "query ", q, ", key ", k, " and value ", v,
          " must be [batch, heads, queries, width], [batch, heads, keys, width] and "
          "[batch, heads, keys, value width]");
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
