// Moves the rows of packed sequences into a padded batch, and back.
#pragma once

#include "retape/kernels/threads.cuh"

namespace retape::detail::kernels {

/// One thread takes one element of the padded [sequences, length, heads, width]. Padding gets
/// zeros.
template <class T>
struct MovePackedRows {
  const Index* offsets;
  Index length;
  Index heads;
  Index width;
  Index packed_steps[3];  ///< along tokens, heads and width
  bool heads_first;       ///< the padded array is [sequences, heads, length, width]
  bool back;
  const T* from;
  T* to;

  __device__ void operator()(Index at) const {
    const Index line = at / width;
    const Index sequence = line / (length * heads);
    const Index row = heads_first ? line % length : line / heads % length;
    const Index head = heads_first ? line / length % heads : line % heads;
    const Index token = offsets[sequence] + row;
    const bool real = token < offsets[sequence + 1];
    const Index packed =
        token * packed_steps[0] + head * packed_steps[1] + at % width * packed_steps[2];
    if (!back) {
      to[at] = real ? from[packed] : T{};
    } else if (real) {
      to[packed] = from[at];
    }
  }
};

/// Writes [sequences, length], with true for padding.
struct MarkPadding {
  const Index* offsets;
  Index length;
  bool* padded;

  __device__ void operator()(Index at) const {
    padded[at] = at % length >= offsets[at / length + 1] - offsets[at / length];
  }
};

}  // namespace retape::detail::kernels
