// The last steps of a product's tile: its start, its epilogue, and its rounding to the result.
#pragma once

#include "retape/cpu/conversion.hpp"
#include "retape/cpu/gemm/arguments.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// Rows of numbers that a tile's sums are added to. A bias has the stride 0.
template <class T>
struct StartRows {
  const T* data = nullptr;  ///< null for zeros
  Index row_stride = 0;
};

/// to = tile + start, rounded to Out. The rows of `to` may be those of either.
template <class C, class Start, class Out>
[[gnu::noinline]] void store_sums(const SumTile<C>& tile, StartRows<Start> start, Out* to,
                                  Index to_row_stride) {
  const auto [sums, leading_dimension, rows, columns] = tile;
  for (Index row = 0; row < rows.count; ++row, to += to_row_stride) {
    const C* from = sums + row * leading_dimension;
    if (start.data == nullptr) {
      for_vectors<C>(columns.count, [=](Index i, Index left) {
        store_rounded(load_wide(from + i, left), left, to + i);
      });
    } else {
      for_vectors<C>(
          columns.count, [=, at = start.data + row * start.row_stride](Index i, Index left) {
            store_rounded(load_wide(from + i, left) + load_wide(at + i, left), left, to + i);
          });
    }
  }
}

/// Writes a tile that has all of its depth, from a buffer, to its place in the part's result. If
/// `adds`, the result's old values are added too.
template <class T, class Out>
void finish_tile(const GemmEpilogue<T>& epilogue, const GemmPart<T, Out>& part,
                 const SumTile<Wide<T>>& tile, StartRows<Wide<T>> start, bool adds) {
  Out* const out = part.out + tile.rows.first * part.columns + tile.columns.first;
  if (start.data != nullptr && (adds || epilogue.apply != nullptr)) {
    store_sums(tile, start, tile.sums, tile.leading_dimension);
    start = {};
  }
  if (epilogue.apply != nullptr) epilogue.apply(epilogue, tile);
  if (adds) return store_sums(tile, StartRows<Out>{out, part.columns}, out, part.columns);
  store_sums(tile, start, out, part.columns);
}

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
