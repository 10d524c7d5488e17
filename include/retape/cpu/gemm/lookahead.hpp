// Prefetching of the blocks that a matrix product will need next.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "retape/core/shape.hpp"

namespace retape::detail::cpu {

/// Asks for `count` elements from `offset` on, which may lie past the array.
template <class T>
[[gnu::always_inline]] inline void prefetch_row(const T* data, Index offset, Index count) {
  const std::uintptr_t first = reinterpret_cast<std::uintptr_t>(data) + offset * sizeof(T);
  for (std::uintptr_t done = 0; done < count * sizeof(T); done += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(first + done), 0, 2);  // NOLINT(*-int-to-ptr)
  }
}

/// Draws blocks of memory into the second-level cache, one after another and a little in each step
/// of a loop that is busy with arithmetic. Addresses are integers, since they may run past a block.
class Lookahead {
 public:
  /// The part that changes in every step. A loop works on a copy, which stays in registers.
  struct Cursor {
    std::uintptr_t at = 0;
    std::uintptr_t row_end = 0;
    std::uintptr_t stride = 0;
  };

  /// Adds `rows` stored rows, from `first_row` on. The most urgent block comes first.
  template <class T>
  void add(const T* corner, Index leading_dimension, Index first_row, Index rows, Index columns) {
    if (rows <= 0) return;
    const auto row_stride = static_cast<std::uintptr_t>(leading_dimension) * sizeof(T);
    const std::uintptr_t first = reinterpret_cast<std::uintptr_t>(corner) + first_row * row_stride;
    Block block{first / 64 * 64, (first % 64 + columns * sizeof(T) + 63) / 64 * 64, row_stride,
                rows};
    if (columns == leading_dimension) block = {block.first, rows * row_stride + 63, 0, 1};
    bytes_ += static_cast<Index>(block.row_bytes) * block.rows;
    blocks_[count_++] = block;
  }

  /// Spreads the blocks over so many rounds, each of `steps_per_round()` steps or fewer.
  void spread_over(Index rounds, Index most_steps_per_round) {
    const Index each = ceil_div(bytes_, std::max<Index>(rounds, 1));
    steps_per_round_ = std::min(ceil_div(each, 64), most_steps_per_round);
    cursor.stride = each > 32 ? 64 : std::bit_ceil(static_cast<std::uintptr_t>(each));
    next_row(cursor);
  }

  Index steps_per_round() const { return steps_per_round_; }

  [[gnu::always_inline]] void step(Cursor& now) {
    __builtin_prefetch(reinterpret_cast<const void*>(now.at), 0, 2);  // NOLINT(*-no-int-to-ptr)
    now.at += now.stride;
    if (now.at >= now.row_end) [[unlikely]] {
      next_row(now);
    }
  }

  Cursor cursor;

 private:
  struct Block {
    std::uintptr_t first;
    std::uintptr_t row_bytes;
    std::uintptr_t row_stride;
    Index rows;
  };

  [[gnu::always_inline]] void next_row(Cursor& now) {
    if (current_ == count_) {
      now = {reinterpret_cast<std::uintptr_t>(this), ~std::uintptr_t{0}, 0};
      return;
    }
    Block& block = blocks_[current_];
    now.at = block.first;
    now.row_end = block.first + block.row_bytes;
    block.first += block.row_stride;
    if (--block.rows == 0) ++current_;
  }

  std::array<Block, 4> blocks_;
  std::size_t count_ = 0;
  std::size_t current_ = 0;
  Index bytes_ = 0;
  Index steps_per_round_ = 0;
};

}  // namespace retape::detail::cpu
