// Prefetching of the rows that attention's next head will read.
#pragma once

#include <array>
#include <cstddef>

#include "retape/core/layout.hpp"

namespace retape::detail::cpu {

/// A head's rows are short and far apart, which defeats the hardware's prefetching. This fetches
/// the next head's rows, one at a time, while the current head is worked on.
template <class T>
class NextHeadFetch {
 public:
  /// Adds a tensor [batch, length, heads, width], unless it is absent or its rows are strided.
  void add(const T* data, const Layout& layout) {
    if (data == nullptr || layout.strides[3] != 1) return;
    tensors_[count_++] = {data + layout.offset, layout.strides[0], layout.strides[1],
                          layout.strides[2],    layout.shape[1],   layout.shape[3]};
    batches_ = layout.shape[0];
    heads_ = layout.shape[2];
  }

  // Unless it is inlined, GCC takes it for a function without effect, and drops the call.
  [[gnu::always_inline]] void row(Index batch, Index head, Index row) const {
    if (++head == heads_) {
      head = 0;
      if (++batch == batches_) return;
    }
    for (std::size_t k = 0; k < count_; ++k) {
      const Rows& rows = tensors_[k];
      if (row >= rows.length) continue;
      const T* first =
          rows.data + batch * rows.batch_stride + row * rows.row_stride + head * rows.head_stride;
      for (Index i = 0; i < rows.width; i += 64 / sizeof(T)) __builtin_prefetch(first + i, 0, 2);
    }
  }

 private:
  struct Rows {
    const T* data;
    Index batch_stride, row_stride, head_stride, length, width;
  };

  std::array<Rows, 8> tensors_{};
  std::size_t count_ = 0;
  Index batches_ = 0;
  Index heads_ = 0;
};

}  // namespace retape::detail::cpu
