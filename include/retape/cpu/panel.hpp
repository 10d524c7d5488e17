#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "retape/cpu/simd.hpp"

namespace retape::detail::cpu {

/// A row-major matrix whose rows are padded to multiples of `lanes`. It keeps its memory when
/// resized, so that each thread allocates only when the shapes grow.
template <class C>
class Panel {
 public:
  [[gnu::noinline]] void resize(Index rows, Index columns) {
    // An odd number of cache lines per row keeps a column's elements in different cache sets.
    columns_ = round_up(columns, lanes);
    pitch_ = columns_ > 4 * lanes ? columns_ | lanes : columns_;
    const auto needed = static_cast<std::size_t>(rows * pitch_ + lanes);
    if (memory_.size() >= needed) return;
    memory_ = std::vector<C>(needed);
    void* start = memory_.data();
    std::size_t space = needed * sizeof(C);
    data_ = static_cast<C*>(std::align(64, 0, start, space));
  }

  void reset(Index rows, Index columns) {
    resize(rows, columns);
    std::fill_n(data_, rows * pitch_, C{0});
  }

  C* operator[](Index row) const { return data_ + row * pitch_; }
  Index pitch() const { return pitch_; }
  Index columns() const { return columns_; }

 private:
  std::vector<C> memory_;
  C* data_ = nullptr;
  Index columns_ = 0;
  Index pitch_ = 0;
};

}  // namespace retape::detail::cpu
