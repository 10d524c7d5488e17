// Shapes with strides, and the arithmetic of views.
#pragma once

#include <optional>

#include "retape/core/shape.hpp"

namespace retape::detail {

/// Where a tensor's elements lie in its storage. Callers have checked every argument.
struct Layout {
  Shape shape;
  Strides strides;
  Index offset = 0;

  static Layout contiguous(const Shape& shape, Index offset = 0);

  bool is_contiguous() const;

  Layout permuted(const Dims& order) const;

  Layout sliced(int axis, Index start, Index count, Index step = 1) const;

  Layout expanded(const Shape& target) const;

  /// The step along `outer`, if matrices are stored with `inner` as their contiguous axis.
  std::optional<Index> leading_dimension(int outer, int inner) const {
    const Index width = shape[inner];
    if (width != 1 && strides[inner] != 1) return std::nullopt;
    if (shape[outer] == 1) return width;
    if (strides[outer] < width) return std::nullopt;
    return strides[outer];
  }

  /// The same elements in the same order, on the fewest axes (and at least one).
  Layout collapsed() const;

  /// The same elements under another shape, if strides can express that.
  std::optional<Layout> reshaped(const Shape& target) const;
};

/// How a backend sees a tensor: `data[layout.offset]` is its first element.
template <class T>
struct Strided {
  T* data = nullptr;
  Layout layout;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/core/layout.ipp"
#endif
