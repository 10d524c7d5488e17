// Where one head of one sequence lies in attention's inputs and outputs.
#pragma once

#include <algorithm>

#include "retape/core/kernel_arguments.hpp"
#include "retape/cpu/gemm/arguments.hpp"

namespace retape::detail::cpu {

/// Queries [query, query + rows) against keys [key, key + columns).
struct Tile {
  Index query;
  Index rows;
  Index key;
  Index columns;
  bool first = true;  ///< of those that these queries meet
};

/// One sequence's rows among those of a contiguous [batch * length, heads, width].
inline GemmRange rows_of_sequence(const Index* offsets, Index length, Index batch) {
  if (offsets == nullptr) return {batch * length, length};
  return {offsets[batch], offsets[batch + 1] - offsets[batch]};
}

template <class T>
class AttentionHead {
 public:
  AttentionHead(const AttentionArguments<T>& arguments, Index batch_index, Index head_index)
      : args(arguments), batch(batch_index), head(head_index) {
    if (args.padded.data == nullptr) return;
    while (keys > 0 && is_padded(keys - 1)) --keys;
    for (Index key = 0; key < keys; ++key) has_gaps |= is_padded(key);
  }

  const AttentionArguments<T>& args;
  Index batch;
  Index head;
  Index key_head = head / args.group();
  Index heads = args.query.layout.shape[2];
  Index width = args.query.layout.shape[3];
  Index value_width = args.value.layout.shape[3];
  GemmRange query_rows = rows_of_sequence(args.packed.queries, args.query.layout.shape[1], batch);
  GemmRange key_rows = rows_of_sequence(args.packed.keys, args.key.layout.shape[1], batch);
  Index queries = query_rows.count;
  Index keys = key_rows.count;  ///< without the padding at the end, which is never read
  bool has_gaps = false;        ///< some of those keys are padding too

  /// This head's [queries, width] of an input whose last stride is 1.
  GemmOperand<T> by_query(const Strided<const T>& input) const {
    return part(input, query_rows, head);
  }
  GemmOperand<T> by_key(const Strided<const T>& input) const {
    return part(input, key_rows, key_head);
  }

  /// This head's first row in a contiguous output. The next is `heads * columns` further on.
  template <class U>
  U* in_output(U* data, GemmRange rows, Index columns) const {
    return data + (rows.first * heads + head) * columns;
  }

  /// The place of a query's two normalisers.
  Index normaliser(Index query) const {
    return 2 * (query_rows.first * heads + head * queries + query);
  }

  /// Where this head's [queries, keys] part of a bias or its gradient has `query` meet `key`.
  template <class U>
  U* bias_at(const Strided<U>& bias, Index query, Index key) const {
    const Strides& strides = bias.layout.strides;
    return bias.data + bias.layout.offset + batch * strides[0] + head * strides[1] +
           query * strides[2] + key * strides[3];
  }

  /// Keys outside this range are hidden from all of these queries. It starts at a multiple of 32,
  /// where every kernel's packed operands can be entered.
  GemmRange visible_keys(GemmRange rows) const {
    const Index first = args.causal.first_key(rows.first, keys) / 32 * 32;
    return {first, args.causal.end_key(rows.end() - 1, keys) - first};
  }

  /// Packed sequences have the dropout masks that they would have in a padded batch.
  Index mask_row_stride() const { return args.key.layout.shape[1]; }
  Index place_in_mask(const Tile& tile) const {
    const Index row = (batch * heads + head) * args.query.layout.shape[1] + tile.query;
    return row * mask_row_stride() + tile.key;
  }

  bool is_padded(Index key) const {
    const Index* strides = args.padded.layout.strides.begin();
    return args.padded.data[args.padded.layout.offset + batch * strides[0] + key * strides[1]];
  }

 private:
  GemmOperand<T> part(const Strided<const T>& input, GemmRange rows, Index own_head) const {
    const Index* strides = input.layout.strides.begin();
    const Index start =
        args.packed.queries != nullptr ? rows.first * strides[1] : batch * strides[0];
    return {input.data + input.layout.offset + start + own_head * strides[2], strides[1], false};
  }
};

}  // namespace retape::detail::cpu
