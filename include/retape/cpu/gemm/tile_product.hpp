// The innermost loop of matrix products and attention: a strip of the result, summed in registers.
#pragma once

#include <algorithm>
#include <array>

#include "retape/cpu/gemm/lookahead.hpp"
#include "retape/cpu/vector.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// The widest strip has six rows of so many vectors, which takes three quarters of the registers.
inline constexpr Index strip_vectors = vector_registers / 8;

/// The height of every kind of strip divides this number of rows.
inline constexpr Index tile_row_multiple = 24;

/// out = start + a * b. `a` may have any strides; the others are row-major.
template <class C>
struct TileProduct {
  const C* a;
  Index a_row_stride;
  Index a_depth_stride;
  const C* b;
  Index b_row_stride;
  C* out;
  Index out_row_stride;
  Index depth;
  const C* start = nullptr;  ///< null for zeros
  Index start_row_stride = out_row_stride;

  /// `columns` is a whole number of vectors. For a product whose result is not in the cache, pass
  /// two blocks that are needed next: its strips take turns to fetch them.
  template <std::same_as<Lookahead>... Next>
  [[gnu::noinline]] void run(Index rows, Index columns, Next&... next) const {
    Index column = 0;
    for (; column + strip_vectors * width <= columns; column += strip_vectors * width) {
      strips<6, strip_vectors>(rows, column, next...);
    }
    if constexpr (strip_vectors > 2) {
      for (; column + 2 * width <= columns; column += 2 * width) strips<8, 2>(rows, column);
    }
    for (; column < columns; column += width) strips<8, 1>(rows, column);
  }

 private:
  static constexpr Index width = vector_size<C>;

  // NOLINTBEGIN(*-avoid-c-arrays): std::array would drop the vector attribute
  template <Index height, Index vectors, class... Next>
  [[gnu::noinline]] void strips(Index rows, Index column, Next&... next) const {
    for (Index row = 0; row < rows; row += height) {
      const Index kept = std::min(height, rows - row);
      const C* left[height];
#pragma GCC unroll 8
      for (Index r = 0; r < height; ++r) left[r] = a + (row + std::min(r, kept - 1)) * a_row_stride;
      C* to = out + row * out_row_stride + column;

      Vector<C> sums[height][vectors] = {};
      Index left_at = 0;
      Index right_at = column;
      const auto advance = [&]() __attribute__((always_inline)) {
        Vector<C> right[vectors];
#pragma GCC unroll 4
        for (Index v = 0; v < vectors; ++v) right[v] = load_vector(b + right_at + v * width);
#pragma GCC unroll 24
        for (Index k = 0; k < height * vectors; ++k) {
          sums[k / vectors][k % vectors] += left[k / vectors][left_at] * right[k % vectors];
        }
        left_at += a_depth_stride;
        right_at += b_row_stride;
      };

      const Index right_end = column + depth * b_row_stride;
      if constexpr (sizeof...(Next) == 0) {
        while (right_at != right_end) advance();
      } else {
        const Index results = std::min(kept * vectors, depth);
#pragma GCC unroll 1
        for (Index k = 0; k < results; ++k) {
          __builtin_prefetch(to + k / vectors * out_row_stride + k % vectors * width, 1);
          advance();
        }
        Lookahead& shared = *std::array{&next...}[row / height % sizeof...(Next)];
        Lookahead ahead = shared;
        while (right_at != right_end) {
          ahead.step();
          advance();
        }
        shared = ahead;
      }

      const C* from = start != nullptr ? start + row * start_row_stride + column : nullptr;
      const Index from_row_stride = start_row_stride;
      const Index to_row_stride = out_row_stride;
#pragma GCC unroll 8
      for (Index r = 0; r < height; ++r) {
        if (r == kept) break;
#pragma GCC unroll 4
        for (Index v = 0; v < vectors; ++v) {
          if (from != nullptr) sums[r][v] += load_vector(from + r * from_row_stride + v * width);
          store_vector(sums[r][v], to + r * to_row_stride + v * width);
        }
      }
    }
  }
  // NOLINTEND(*-avoid-c-arrays)
};

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
