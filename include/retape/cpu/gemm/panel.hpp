// The padded buffers that matrix products and attention pack their operands into.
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
  /// The elements that a panel of this size takes: a whole number of cache lines.
  static Index elements(Index rows, Index columns) { return rows * leading_dimension_for(columns); }

  /// Works in the caller's `count` elements, aligned to 64 bytes, for as long as they are enough.
  void borrow(C* memory, Index count) {
    data_ = memory;
    capacity_ = count;
  }

  [[gnu::noinline]] void resize(Index rows, Index columns) {
    columns_ = round_up(columns, lanes);
    leading_dimension_ = leading_dimension_for(columns);
    if (data_ != nullptr && capacity_ >= rows * leading_dimension_) return;
    capacity_ = rows * leading_dimension_;
    memory_ = std::vector<C>(static_cast<std::size_t>(capacity_ + lanes));
    void* start = memory_.data();
    std::size_t space = memory_.size() * sizeof(C);
    data_ = static_cast<C*>(std::align(64, 0, start, space));
  }

  void reset(Index rows, Index columns) {
    resize(rows, columns);
    std::fill_n(data_, rows * leading_dimension_, C{0});
  }

  C* operator[](Index row) const { return data_ + row * leading_dimension_; }
  Index leading_dimension() const { return leading_dimension_; }
  Index columns() const { return columns_; }

 private:
  /// An odd number of cache lines per row keeps a column's elements in different cache sets.
  static Index leading_dimension_for(Index columns) {
    const Index padded = round_up(columns, lanes);
    return padded > 4 * lanes ? padded | lanes : padded;
  }

  std::vector<C> memory_;
  C* data_ = nullptr;
  Index capacity_ = 0;
  Index columns_ = 0;
  Index leading_dimension_ = 0;
};

}  // namespace retape::detail::cpu
