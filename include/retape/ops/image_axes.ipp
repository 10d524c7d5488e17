#pragma once

#include <algorithm>
#include <string_view>

#include "retape/ops/image_axes.hpp"

namespace retape::detail {

RETAPE_INLINE void check_window_setting(std::string_view op, std::string_view setting, Size2d size,
                                        Index least) {
  constexpr Index most = Index{1} << 15;
  require(std::min(size.height, size.width) >= least && std::max(size.height, size.width) <= most,
          op, setting, " is ", size, ", but each side must be from ", least, " to ", most);
}

RETAPE_INLINE ImageAxes::ImageAxes(const Shape& given, bool channels_last, std::string_view op)
    : shape(given), height_axis(channels_last ? 1 : 2) {
  require(shape.rank() == 4 && shape[height_axis] > 0 && shape[height_axis + 1] > 0, op,
          "an input of shape ", shape, " must be ",
          channels_last ? "[batch, height, width, channels]" : "[batch, channels, height, width]",
          ", with at least one pixel");
}

RETAPE_INLINE Shape ImageAxes::resized(Size2d to) const {
  return shape.with(height_axis, to.height).with(height_axis + 1, to.width);
}

}  // namespace retape::detail
