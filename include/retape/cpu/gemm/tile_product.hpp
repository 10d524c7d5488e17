// The innermost loop of matrix products and attention: a strip of the result, summed in registers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "retape/cpu/conversion.hpp"
#include "retape/cpu/gemm/lookahead.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// Two bf16 that follow each other in depth, as the CPU's bf16 units take them.
using Bf16Pair = std::uint32_t;

/// How many steps of depth one word of a packed operand holds.
template <class Word>
inline constexpr Index word_depth = std::same_as<Word, Bf16Pair> ? 2 : 1;

template <class Word>
using SumOf = std::conditional_t<std::same_as<Word, Bf16Pair>, float, Word>;

/// The widest strip has six rows of so many vectors, which takes three quarters of the registers.
inline constexpr Index strip_vectors = vector_registers / 8;

/// out = start + a * b. `a` may have any strides; the others are row-major.
template <class Word>
struct TileProduct {
  using C = SumOf<Word>;

  const Word* a;
  Index a_row_stride;
  Index a_depth_stride;
  const Word* b;
  Index b_row_stride;
  C* out;
  Index out_row_stride;
  Index depth;               ///< in words
  const C* start = nullptr;  ///< null for zeros
  Index start_row_stride = out_row_stride;

  /// `columns` is a whole number of vectors. For a product whose result is not in the cache, pass
  /// the blocks that are needed next.
  template <std::same_as<Lookahead>... Next>
  [[gnu::noinline]] void run(Index rows, Index columns, Next&... next) const {
    Index column = 0;
    for (; column + strip_vectors * width <= columns; column += strip_vectors * width) {
      strips<6, strip_vectors>(rows, column, next...);
    }
    if constexpr (strip_vectors > 2) {
      if (column + 3 * width == columns) return strips<8, 3>(rows, column);
      if (column + 2 * width == columns) {
        // Six rows are enough to fill the units, and often leave fewer rows unused.
        return round_up(rows, 6) < round_up(rows, 8) ? strips<6, 2>(rows, column)
                                                     : strips<8, 2>(rows, column);
      }
    }
    if (column < columns) strips<8, 1>(rows, column);
  }

 private:
  static constexpr Index width = vector_size<C>;

  [[gnu::always_inline]] static void multiply_add(Word left, Vector<Word> right, Vector<C>& sum) {
#ifdef RETAPE_HAS_NEON
    // With intrinsics, GCC loads every row's `left` first, and moves sums to the stack to make
    // room. It keeps volatile statements in their order.
    Vector<C> total = sum;  // naming the array's element would keep the whole array in memory
    if constexpr (std::same_as<Word, float>) {  // NOLINT(bugprone-branch-clone): the text differs
      asm volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(total) : "w"(right), "w"(left));
    } else {
      asm volatile("fmla %0.2d, %1.2d, %2.d[0]" : "+w"(total) : "w"(right), "w"(left));
    }
    sum = total;
#else
#ifdef __AVX512BF16__
    if constexpr (std::same_as<Word, Bf16Pair>) {
      // NOLINTNEXTLINE(portability-simd-intrinsics)
      sum = _mm512_dpbf16_ps(sum, __m512bh(Vector<Word>{} + left), __m512bh(right));
    } else
#endif
    {
      sum += left * right;
    }
#endif
  }

  // NOLINTBEGIN(*-avoid-c-arrays): std::array would drop the vector attribute
  template <Index height, Index vectors, class... Next>
  [[gnu::noinline]] void strips(Index rows, Index column, Next&... next) const {
    // With a lookahead, `b` is a panel of one strip's width. A constant stride saves instructions.
    const Index b_stride = sizeof...(Next) > 0 ? vectors * width : b_row_stride;
    for (Index row = 0; row < rows; row += height) {
      const Index kept = std::min(height, rows - row);
      const Word* left[height];
#pragma GCC unroll 8
      for (Index r = 0; r < height; ++r) left[r] = a + (row + std::min(r, kept - 1)) * a_row_stride;
      C* to = out + row * out_row_stride + column;

      Vector<C> sums[height][vectors];
#pragma GCC unroll 24
      for (Index k = 0; k < height * vectors; ++k) sums[k / vectors][k % vectors] = Vector<C>{};
      Index left_at = 0;
      Index right_at = column;
      const auto advance = [&]() __attribute__((always_inline)) {
        Vector<Word> right[vectors];
#pragma GCC unroll 4
        for (Index v = 0; v < vectors; ++v) right[v] = load_vector(b + right_at + v * width);
#pragma GCC unroll 24
        for (Index k = 0; k < height * vectors; ++k) {
          multiply_add(left[k / vectors][left_at], right[k % vectors],
                       sums[k / vectors][k % vectors]);
        }
        left_at += a_depth_stride;
        right_at += b_stride;
      };

      const Index right_end = column + depth * b_stride;
      if constexpr (sizeof...(Next) == 0) {
        while (right_at != right_end) advance();
      } else {
        // An even number of steps is left after these, which fetch the strip's own results.
        const Index results = std::min(kept * vectors + depth % 2, depth);
#pragma GCC unroll 1
        for (Index k = 0; k < results; ++k) {
          const Index at = std::min(k / vectors, kept - 1) * out_row_stride + k % vectors * width;
          __builtin_prefetch(to + at, 1);
          advance();
        }
        Lookahead& ahead = (next, ...);
        Lookahead::Cursor cursor = ahead.cursor;
        while (right_at != right_end) {
          ahead.step(cursor);
          advance();
          advance();
        }
        ahead.cursor = cursor;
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

/// A kernel says how a product's operands are packed and blocked, and multiplies one tile. This one
/// uses the vector registers.
template <class PackedWord>
struct VectorKernel {
  using Word = PackedWord;
  /// A task has so many rows, which the height of every kind of strip divides.
  static constexpr Index block_height = 24;
  static constexpr Index panel_width = strip_vectors * vector_size<Word>;
  /// The most words of depth in one slice, and what their number is rounded up to.
  static constexpr Index max_words = 384;
  static constexpr Index word_multiple = 1;
  /// The words of `b` that a thread keeps packed: 576 KiB with AVX-512, and else 96 KiB or less.
  static constexpr Index block_words = (vector_bytes == 64 ? 6 : 4) * panel_width * max_words;
  /// How many packed rows stand for one row of `a`.
  static constexpr Index terms = 1;
  /// Whether the kernel reads `a` only by rows, and writes rows up to a multiple of 16.
  static constexpr bool has_whole_tiles = false;

  /// The kernel may be used while one of these is in scope.
  struct Scope {};

  /// Says how many steps the lookahead gets in a task with so many panels.
  static void plan(Lookahead& next, Index panels, Index words) {
    next.spread_over(panels * block_height / 6 * std::max<Index>(words / 2 - 12, 1), 1);
  }

  template <std::same_as<Lookahead>... Next>
  static void multiply(const TileProduct<Word>& tile, Index rows, Index columns, Next&... next) {
    tile.run(rows, columns, next...);
  }
};

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
