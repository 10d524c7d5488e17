#pragma once

#include <algorithm>

#include "retape/tensor/window.hpp"

namespace retape::detail {

RETAPE_INLINE Window Window::slice(const Shape& shape, Index dim, Index start, Index end,
                                   Index step, std::string_view op) {
  const int axis = shape.axis(dim, op);
  require(step > 0, op, "the step along dim ", dim, " of ", shape, " must be positive, not ", step);
  const auto bound = [size = shape[axis]](Index at) {
    return std::clamp<Index>(at < 0 ? at + size : at, 0, size);
  };
  const Index length = bound(end) - bound(start);
  return {axis, bound(start), length > 0 ? 1 + (length - 1) / step : 0, step};
}

RETAPE_INLINE Array Window::of(const Array& array) const {
  return array.viewed(array.layout.sliced(axis, start, count, step));
}

}  // namespace retape::detail
