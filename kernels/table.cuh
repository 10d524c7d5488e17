// One launch for many tensors. A block looks up its piece in a table, so hundreds of small tensors
// cost no more than one large one.
#pragma once

#include "retape/kernels/row.cuh"

namespace retape::detail::kernels {

inline constexpr Index piece_size = 8192;

/// All of an item's arrays are aligned to 16 bytes.
template <class Item>
struct TableRow {
  Index first_piece;
  Index count;
  Item item;
};

template <class Item>
struct Table {
  const TableRow<Item>* rows;
  int size;

  /// Calls `body(item, Lanes<k>, element)` on this thread's share of the block's piece.
  template <int n, class Body>
  __device__ __forceinline__ void for_each(const Body& body) const {
    int low = 0;
    for (int high = size - 1; low < high;) {
      const int middle = (low + high + 1) / 2;
      if (rows[middle].first_piece <= blockIdx.x) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    const TableRow<Item> row = rows[low];
    const Index first = (blockIdx.x - row.first_piece) * piece_size;
    RowSpan{first, least(piece_size, row.count - first), true}.for_each<n>(
        [&](auto width, Index column) { body(row.item, width, first + column); });
  }
};

}  // namespace retape::detail::kernels
