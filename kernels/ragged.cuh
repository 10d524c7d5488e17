// cuDNN's ragged attention reads queries, keys and values where they lie, but keeps its dropout
// mask and its log-sum-exps in padded arrays. These kernels write and read those two.
#pragma once

#include "retape/kernels/attention.cuh"

namespace retape::detail::kernels {

/// One sequence of a call. The starts count tokens.
struct RaggedSequence {
  Index number;  ///< in the whole batch
  Index query_start;
  Index queries;
  Index key_start;
  Index keys;
};

/// The padded [slots, heads, queries, keys]. Slots beyond the last sequence have no queries.
struct RaggedGrid {
  const RaggedSequence* sequences;
  Index heads;
  Index queries;
  Index keys;
};

/// Writes 1 where dropout keeps a probability, and 0 where it drops one. Padding gets either, since
/// cuDNN multiplies by it. The mask has fewer than 2^32 elements.
template <class T>
struct WriteDropoutMask {
  static constexpr int n = lanes<T>;
  RaggedGrid grid;
  const std::int32_t* key_lengths;
  const std::int32_t* sources;  ///< of a KeyOrder, or null if the keys are in their own order
  MaskLayout layout;
  DropoutMask dropout;
  T* mask;

  __device__ void operator()(Index pack) const {
    auto rest = static_cast<unsigned>(pack * n);
    const auto next_axis = [&rest](Index size) {
      const unsigned position = rest % static_cast<unsigned>(size);
      rest /= static_cast<unsigned>(size);
      return Index{position};
    };
    const Index place = next_axis(grid.keys);
    const Index query = next_axis(grid.queries);
    const Index head = next_axis(grid.heads);
    const RaggedSequence& sequence = grid.sequences[rest];
    const Index count = least(n, key_lengths[rest] - place);
    unsigned kept = 0;
    if (query < sequence.queries && count > 0) {
      const Index row = (sequence.number * grid.heads + head) * layout.queries + query;
      kept = kept_keys(row * layout.keys, sequence, place, static_cast<int>(count));
    }
    store(mask + pack * n,
          make_pack<n>([kept](int i) { return pick(((kept >> i) & 1U) != 0, 1.0F, 0.0F); }));
  }

  /// Returns a bit for each of `count` places. A run of neighbouring keys shares its random words.
  __device__ unsigned kept_keys(Index row, const RaggedSequence& sequence, Index place,
                                int count) const {
    const auto key_at = [&](int i) -> Index {
      if (sources == nullptr) return place + i;
      const std::int32_t source = sources[sequence.key_start + place + i];
      return source < 0 ? ~source : source;
    };
    unsigned kept = 0;
    if (key_at(count - 1) - key_at(0) == count - 1) {
      const auto words = random_words<n>(dropout.draw, row + key_at(0));
#pragma unroll
      for (int i = 0; i < n; ++i) kept |= (words[i] >= dropout.threshold ? 1U : 0U) << i;
      return kept;
    }
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      kept |= (random_words<1>(dropout.draw, row + key_at(i))[0] >= dropout.threshold ? 1U : 0U)
              << i;
    }
    return kept;
  }
};

/// Where an op's normalisers hold the log-sum-exp of each token and head, and its unused twin.
struct LogSumLayout {
  Index start_step;  ///< for each token before the sequence
  Index head_step;
  Index query_step;
  Index twin;
};

/// Copies the padded [slots, heads, queries] to an op's normalisers, or `back` from them.
struct MoveLogSums {
  RaggedGrid grid;
  LogSumLayout layout;
  bool back;
  const float* from;
  float* to;

  __device__ void operator()(Index at) const {
    const Index query = at % grid.queries;
    const RaggedSequence& sequence = grid.sequences[at / grid.queries / grid.heads];
    const Index saved = sequence.query_start * layout.start_step +
                        at / grid.queries % grid.heads * layout.head_step +
                        query * layout.query_step;
    if (back) {
      to[at] = query < sequence.queries ? from[saved] : 0;
    } else if (query < sequence.queries) {
      to[saved] = from[at];
      to[saved + layout.twin] = 0;  // DetectAnomaly reads both
    }
  }
};

}  // namespace retape::detail::kernels
