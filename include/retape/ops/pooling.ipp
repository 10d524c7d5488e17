#pragma once

#include <string_view>

#include "retape/ops/pooling.hpp"

namespace retape::detail {

RETAPE_INLINE PoolAxis pool_axis(std::string_view op, Index Size2d::* axis, Size2d input,
                                 Size2d kernel, const MaxPool2dOptions& options) {
  const Size2d stride = options.stride.value_or(kernel);
  check_window_setting(op, "the kernel", kernel, 1);
  check_window_setting(op, "the stride", stride, 1);
  check_window_setting(op, "the padding", options.padding, 0);
  PoolAxis windows{input.*axis, 0, kernel.*axis, stride.*axis, options.padding.*axis};
  require(2 * windows.padding <= windows.kernel, op, "the padding ", options.padding,
          " must be at most half of the kernel ", kernel);
  const Index room = windows.inputs + 2 * windows.padding - windows.kernel +
                     (options.ceil_mode ? windows.stride - 1 : 0);
  require(room >= 0, op, "images of ", input, " are too small for a kernel of ", kernel,
          " with padding ", options.padding);
  windows.outputs = room / windows.stride + 1;
  if (windows.start(windows.outputs - 1) >= windows.inputs) --windows.outputs;
  return windows;
}

RETAPE_INLINE void add_mean(const Taps::Add& add, Index begin, Index end, Index divisor) {
  for (Index place = begin; place < end; ++place) add(place, 1 / static_cast<double>(divisor));
}

}  // namespace retape::detail
