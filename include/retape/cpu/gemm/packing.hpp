// Copies an operand into the form that a product's inner loop reads: padded with zeros, and made of
// words. A word is a number of the wide type, or two bf16 that follow each other in depth. So a
// 16-bit operand is widened here, one block at a time, or not at all.
#pragma once

#include <algorithm>
#include <array>

#include "retape/cpu/conversion.hpp"
#include "retape/cpu/gemm/arguments.hpp"
#include "retape/cpu/gemm/tile_product.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// The words of a packed row or column of that depth.
template <class Kernel>
Index packed_words(Index depth) {
  return round_up(ceil_div(depth, word_depth<typename Kernel::Word>), Kernel::word_multiple);
}

/// A stored matrix, read as rows of words with zeros all around it. A pair is made of neighbours in
/// one stored row, or `across` two rows.
template <class Word, class T, bool across>
struct WordRows {
  const T* data;
  Index leading_dimension;
  Index rows;
  Index columns;

  [[gnu::always_inline]] Vector<Word> load(Index row, Index column) const {
    (across ? row : column) *= word_depth<Word>;
    if (row >= rows || column >= columns) return Vector<Word>{};
    const T* from = data + row * leading_dimension + column;
    const Index left = columns - column;
    if constexpr (word_depth<Word> == 1) {
      return load_wide(from, left);
    } else if constexpr (across) {
      return pairs_across(from, row + 1 < rows ? left : 0, left);
    } else {
      return pairs_along(from, left);
    }
  }

 private:
#ifdef __AVX512BF16__
  // NOLINTBEGIN(portability-simd-intrinsics)
  [[gnu::always_inline]] static Vector<Word> pairs_along(const T* from, Index left) {
    if constexpr (std::same_as<T, bf16>) {
      if (left >= 32) [[likely]] {
        return load_vector(reinterpret_cast<const Word*>(from));
      }
      return load_bytes(from, 2 * left);
    } else {
      const Vector<float> later = left > 16 ? load_wide(from + 16, left - 16) : Vector<float>{};
      return Vector<Word>(_mm512_cvtne2ps_pbh(later, load_wide(from, left)));
    }
  }

  [[gnu::always_inline]] Vector<Word> pairs_across(const T* from, Index below, Index left) const {
    const Vector<float> first = load_wide(from, left);
    const Vector<float> second =
        below > 0 ? load_wide(from + leading_dimension, below) : Vector<float>{};
    if constexpr (std::same_as<T, bf16>) {
      return Vector<Word>(first) >> 16U | Vector<Word>(second);
    } else {
      using Halves = Vector<std::uint16_t>;
      const auto both = Halves(_mm512_cvtne2ps_pbh(second, first));
      return [&]<int... i>(std::integer_sequence<int, i...>) {
        return Vector<Word>(__builtin_shufflevector(both, both, (i / 2 + i % 2 * 16)...));
      }(std::make_integer_sequence<int, 32>{});
    }
  }
  // NOLINTEND(portability-simd-intrinsics)
#endif
};

/// Writes `rows` rows of `columns` words. The columns are rounded up to whole vectors.
template <class Word, class T, bool across>
[[gnu::noinline]] void copy_words(WordRows<Word, T, across> source, Index rows, Index columns,
                                  Word* to, Index to_row_stride) {
  for (Index row = 0; row < rows; ++row, to += to_row_stride) {
    for (Index column = 0; column < columns; column += vector_size<Word>) {
      store_vector(source.load(row, column), to + column);
    }
  }
}

/// Writes the transpose of those words. Both sizes are rounded up to whole vectors.
template <class Word, class T, bool across>
[[gnu::noinline]] void transpose_words(WordRows<Word, T, across> source, Index rows, Index columns,
                                       Word* to, Index to_row_stride) {
  constexpr Index n = vector_size<Word>;
  for (Index row = 0; row < rows; row += n) {
    for (Index column = 0; column < columns; column += n) {
      // Sixteen rows that are read by turns defeat the hardware's prefetching.
      for (Index i = 0; !across && columns > 4 * n && i < n; ++i) {
        const Index ahead = (row + n + i) * source.leading_dimension + column * word_depth<Word>;
        prefetch_row(source.data, ahead, 1);
      }
      alignas(64) std::array<Word, n * n> square;
      for (Index i = 0; i < n; ++i) store_vector(source.load(row + i, column), &square[i * n]);
      transpose_square(square.data(), n, to + column * to_row_stride + row, to_row_stride);
    }
  }
}

/// Packs `b` [depth, columns] as `words` rows, which may be more than the depth needs. The target
/// has room for both of its sizes, rounded up to whole vectors.
template <class Word, class T>
void pack_by_depth(GemmOperand<T> b, Index depth, Index columns, Index words, Word* to,
                   Index to_row_stride) {
  if (b.transposed) {
    transpose_words<Word, T, false>({b.data, b.leading_dimension, columns, depth}, columns, words,
                                    to, to_row_stride);
  } else {
    copy_words<Word, T, word_depth<Word> == 2>({b.data, b.leading_dimension, depth, columns}, words,
                                               columns, to, to_row_stride);
  }
}

/// Packs `a` [rows, depth] as rows of `words` words, into a target with as much room.
template <class Word, class T>
void pack_by_rows(GemmOperand<T> a, Index rows, Index depth, Index words, Word* to,
                  Index to_row_stride) {
  if (a.transposed) {
    transpose_words<Word, T, word_depth<Word> == 2>({a.data, a.leading_dimension, depth, rows},
                                                    words, rows, to, to_row_stride);
  } else {
    copy_words<Word, T, false>({a.data, a.leading_dimension, rows, depth}, rows, words, to,
                               to_row_stride);
  }
}

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
