// The positions that a slice takes.
#pragma once

#include <string_view>

#include "retape/core/array.hpp"

namespace retape::detail {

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

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/tensor/window.ipp"
#endif
