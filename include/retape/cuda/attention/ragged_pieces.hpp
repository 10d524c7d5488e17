// cuDNN compiles a plan for each shape, so ragged attention rounds its shapes up to a few. Its
// scratch has the rounded shape, so a batch is cut into pieces in which that stays small.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "retape/cuda/attention/padded_run.hpp"
#include "retape/kernels/ragged.cuh"

namespace retape::detail::gpu {

/// The most elements in a piece's dropout mask. BERT-base fits, at 32 x 384 tokens. Tests lower the
/// number, so that small batches have several pieces.
inline Index most_mask_elements = Index{1} << 26;

/// The most elements in a piece's padded queries, whose gradient cuDNN's backward sums in fp32.
inline constexpr Index most_query_elements = Index{1} << 25;

/// The next of 128, 256, 384, 512, 768, 1024, 1536... cuDNN's kernels take 128 keys at a time.
inline Index rounded_length(Index length) {
  const auto below = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(length)));
  return round_up(length, std::max<Index>(below / 2, 128));
}

/// Sequences that have both queries and keys. Their starts count from the piece's own.
struct RaggedPiece {
  std::vector<kernels::RaggedSequence> sequences;
  Index query_start = 0;
  Index key_start = 0;
  Index queries = 0;  ///< the longest, rounded, as is the next
  Index keys = 0;

  static Index slots_for(std::size_t count) { return static_cast<Index>(std::bit_ceil(count)); }
  Index slots() const { return slots_for(sequences.size()); }
};

/// Returns sequence `number` of a batch, which is packed or has rows of one length.
template <class T>
kernels::RaggedSequence sequence_of(const AttentionArguments<T>& args, Index number) {
  const auto [queries, keys] = args.packed;
  if (queries != nullptr) {
    return {number, queries[number], queries[number + 1] - queries[number], keys[number],
            keys[number + 1] - keys[number]};
  }
  const Index query_length = args.query.layout.shape[1];
  const Index key_length = args.key.layout.shape[1];
  return {number, number * query_length, query_length, number * key_length, key_length};
}

/// Leaves out sequences without queries or without keys, for which cuDNN gives NaN before 9.25.
template <class T>
std::vector<RaggedPiece> ragged_pieces(const AttentionArguments<T>& args) {
  const Shape& shape = args.query.layout.shape;
  std::vector<RaggedPiece> pieces;
  Index own_rows = 0;  // that the last piece's sequences would have if each were alone
  for (Index number = 0; number < shape[0]; ++number) {
    kernels::RaggedSequence next = sequence_of(args, number);
    if (next.queries == 0 || next.keys == 0) continue;
    const Index queries = rounded_length(next.queries);
    const Index keys = rounded_length(next.keys);
    own_rows += queries + keys;
    const auto has_room = [&](const RaggedPiece& piece) {
      const Index slots = RaggedPiece::slots_for(piece.sequences.size() + 1);
      const Index most_queries = std::max(piece.queries, queries);
      const Index most_keys = std::max(piece.keys, keys);
      return slots <= 32768 &&  // cuDNN has the batch on a grid's short axis
             slots * shape[2] * most_queries * shape[3] <= most_query_elements &&
             slots * (most_queries + most_keys) <= 4 * own_rows + free_padded_rows &&
             (!args.dropout.drops() ||
              slots * shape[2] * most_queries * most_keys <= most_mask_elements);
    };
    if (pieces.empty() || !has_room(pieces.back())) {
      pieces.push_back({{}, next.query_start, next.key_start});
      own_rows = queries + keys;
    }
    RaggedPiece& piece = pieces.back();
    next.query_start -= piece.query_start;
    next.key_start -= piece.key_start;
    piece.sequences.push_back(next);
    piece.queries = std::max(piece.queries, queries);
    piece.keys = std::max(piece.keys, keys);
  }
  return pieces;
}

}  // namespace retape::detail::gpu
