// Prefetching of the rows that attention's next head will touch.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "retape/core/shape.hpp"

namespace retape::detail::cpu {

/// A head's rows are short and far apart, which defeats the hardware's prefetching. This fetches
/// the next head's rows, one at a time, while the current head is worked on.
class NextHeadFetch {
 public:
  template <class T>
  void add(const T* first, Index row_stride, Index rows, Index width) {
    constexpr Index size = sizeof(T);
    tensors_[count_++] = {reinterpret_cast<const char*>(first), row_stride * size, rows,
                          width * size};
  }

  // Unless it is inlined, GCC takes it for a function without effect, and drops the call.
  [[gnu::always_inline]] void row(Index row) const {
    for (std::size_t k = 0; k < count_; ++k) {
      const Rows& rows = tensors_[k];
      if (row >= rows.count) continue;
      const char* first = rows.data + row * rows.stride;
      for (Index i = 0; i < rows.bytes; i += 64) __builtin_prefetch(first + i, 0, 2);
    }
  }

 private:
  struct Rows {
    const char* data;
    Index stride, count, bytes;
  };

  std::array<Rows, 8> tensors_;
  std::size_t count_ = 0;
};

}  // namespace retape::detail::cpu
