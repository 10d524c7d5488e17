// Prefetching of the blocks that a matrix product will read next.
#pragma once

#include <algorithm>
#include <cstdint>

#include "retape/core/shape.hpp"

namespace retape::detail::cpu {

/// Draws a block of memory into the second-level cache, a little in each step of a loop that is
/// busy with arithmetic. Its addresses are integers, since they may run past the block.
class Lookahead {
 public:
  /// Fetches `rows` stored rows from `first_row` on, at most a cache line per step.
  template <class C>
  Lookahead(const C* corner, Index leading_dimension, Index first_row, Index rows, Index columns,
            Index steps)
      : row_bytes_(static_cast<std::uintptr_t>(columns) * sizeof(C)),
        row_stride_bytes_(static_cast<std::uintptr_t>(leading_dimension) * sizeof(C)),
        stride_(std::min<Index>(64, ceil_div(rows * columns * Index{sizeof(C)}, steps))),
        at_(reinterpret_cast<std::uintptr_t>(corner) + first_row * row_stride_bytes_),
        row_end_(at_ + row_bytes_) {}

  [[gnu::always_inline]] void step() {
    __builtin_prefetch(reinterpret_cast<const void*>(at_), 0, 2);  // NOLINT(*-no-int-to-ptr)
    at_ += stride_;
    if (at_ >= row_end_) [[unlikely]] {
      row_end_ += row_stride_bytes_;
      at_ = row_end_ - row_bytes_;
    }
  }

 private:
  std::uintptr_t row_bytes_;
  std::uintptr_t row_stride_bytes_;
  std::uintptr_t stride_;
  std::uintptr_t at_;
  std::uintptr_t row_end_;
};

}  // namespace retape::detail::cpu
