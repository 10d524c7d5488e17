// The axes of a batch of images, and the check of window settings that all ops on images share.
#pragma once

#include <string_view>

#include "retape/core/size2d.hpp"

namespace retape::detail {

/// Bounds every setting of a window, so that no product of two overflows.
void check_window_setting(std::string_view op, std::string_view setting, Size2d size, Index least);

/// A batch of images as [planes, height, width, depth], wherever its channels are.
struct ImageAxes {
  ImageAxes(const Shape& given, bool channels_last, std::string_view op);

  Index planes() const { return shape.slice(0, height_axis).numel(); }
  Size2d size() const { return {shape[height_axis], shape[height_axis + 1]}; }
  Index depth() const { return shape.slice(height_axis + 2, 4).numel(); }

  Shape resized(Size2d to) const;

  Shape shape;
  int height_axis;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/ops/image_axes.ipp"
#endif
