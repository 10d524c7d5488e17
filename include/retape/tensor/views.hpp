// Other layouts of the same bytes, and their gradients. None of it depends on the element type.
#pragma once

#include "retape/autograd/tape/record.hpp"

namespace retape::detail {

Variable copy(const Variable& x);

Variable contiguous(const Variable& x);

Variable reshape(const Variable& x, const Shape& shape);

/// `dims` as positions from the front, each named once.
Dims distinct_axes(const Shape& shape, const Dims& dims, std::string_view op);

Dims axes_in_order(int rank);

Variable permute(const Variable& x, const Dims& dims);

Variable transpose(const Variable& x, Index dim0, Index dim1);

/// Every `step`th of `count` positions along an axis.
struct Window {
  int axis;
  Index start;
  Index count;
  Index step = 1;

  /// Python's rule: negative bounds count from the end, and bounds are clamped to the axis.
  static Window slice(const Shape& shape, Index dim, Index start, Index end, Index step,
                      std::string_view op);

  Array of(const Array& array) const;
};

Variable slice(const Variable& x, const Window& window);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/tensor/views.ipp"
#endif
