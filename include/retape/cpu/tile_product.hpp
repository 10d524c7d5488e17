// Small products for attention's tiles, held in registers. At these sizes a library call spends
// more on packing and dispatch than on arithmetic.
#pragma once

#include <cstring>

#include "retape/cpu/simd.hpp"
#include "retape/cpu/vector.hpp"

namespace retape::detail::cpu {

inline constexpr Index accumulators = vector_registers / 2;

/// A tile product's rows are a multiple of this, and its columns of `lanes`.
inline constexpr Index tile_row_multiple = 8;

/// out = a * b, or += . `b` and `out` are row-major; `a` may have any strides.
template <class C>
struct TileProduct {
  const C* a;
  Index a_row_stride;
  Index a_depth_stride;
  const C* b;
  Index b_pitch;
  C* out;
  Index out_pitch;
  Index depth;
  bool add;

  [[gnu::noinline]] void run(Index rows, Index columns) const {
    constexpr Index widest = accumulators / 4;
    Index column = 0;
    for (; column + widest * width <= columns; column += widest * width) {
      strip<4, widest>(rows, column);
    }
    if constexpr (widest > 2) {
      for (; column + 2 * width <= columns; column += 2 * width) strip<8, 2>(rows, column);
    }
    for (; column < columns; column += width) strip<8, 1>(rows, column);
  }

 private:
  static constexpr Index width = vector_bytes / static_cast<Index>(sizeof(C));
  using Vector [[gnu::vector_size(vector_bytes)]] = C;

  // NOLINTBEGIN(*-avoid-c-arrays): std::array would drop the vector attribute
  template <Index height, Index vectors>
  void strip(Index rows, Index column) const {
    for (Index row = 0; row < rows; row += height) {
      Vector sums[height][vectors] = {};
      const C* left = a + row * a_row_stride;
      const C* right = b + column;
      for (Index step = 0; step < depth; ++step) {
#pragma GCC unroll 4
        for (Index v = 0; v < vectors; ++v) {
          Vector factor;
          std::memcpy(&factor, right + step * b_pitch + v * width, sizeof factor);
#pragma GCC unroll 8
          for (Index r = 0; r < height; ++r) {
            sums[r][v] += left[r * a_row_stride + step * a_depth_stride] * factor;
          }
        }
      }
      C* corner = out + row * out_pitch + column;
      const Index pitch = out_pitch;
      const bool onto_old = add;
#pragma GCC unroll 16
      for (Index k = 0; k < height * vectors; ++k) {
        C* place = corner + k / vectors * pitch + k % vectors * width;
        Vector result = {};
        if (onto_old) std::memcpy(&result, place, sizeof result);
        result += sums[k / vectors][k % vectors];
        std::memcpy(place, &result, sizeof result);
      }
    }
  }
  // NOLINTEND(*-avoid-c-arrays)
};

}  // namespace retape::detail::cpu
