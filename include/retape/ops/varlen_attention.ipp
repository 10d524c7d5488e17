#pragma once

#include "retape/ops/varlen_attention.hpp"

namespace retape::detail {

RETAPE_INLINE void check_varlen_attention(const Shape& q, const Shape& k, const Shape& v,
                                          const SequenceOffsets& queries,
                                          const SequenceOffsets& keys) {
  constexpr std::string_view op = "varlen_attention";
  require(q.rank() == 3 && k.rank() == 3 && v.rank() == 3 && q[2] == k[2] &&
              k.with(2, 0) == v.with(2, 0),
          op, "query ", q, ", key ", k, " and value ", v,
          " must be [queries, heads, width], [keys, heads, width] and [keys, heads, value width]");
  check_head_groups(op, q[1], k[1]);
  check_packed(q, queries, op, "the query");
  check_packed(k, keys, op, "the key");
  require(queries.count() == keys.count(), op, "the queries have ", queries.count(),
          " sequences and the keys ", keys.count(), "; they must have as many");
}

RETAPE_INLINE double score_count(const SequenceOffsets& queries, const SequenceOffsets& keys) {
  double scores = 0;
  for (Index k = 0; k < queries.count(); ++k) {
    scores += static_cast<double>(queries.length(k)) * static_cast<double>(keys.length(k));
  }
  return scores;
}

RETAPE_INLINE Layout packed_layout(const Layout& layout, const SequenceOffsets& offsets) {
  return {{offsets.count(), offsets.max_length(), layout.shape[1], layout.shape[2]},
          {0, layout.strides[0], layout.strides[1], layout.strides[2]},
          layout.offset};
}

}  // namespace retape::detail
