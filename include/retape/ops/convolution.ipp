#pragma once

#include <algorithm>
#include <string_view>

#include "retape/ops/convolution.hpp"

namespace retape::detail {

RETAPE_INLINE ConvGeometry conv_geometry(std::string_view op, bool transposed, const Shape& given,
                                         const Shape& weight, const Shape* bias,
                                         const ConvTranspose2dOptions& options) {
  const auto [stride, padding, extra, groups, dilation, channels_last] = options;
  check_window_setting(op, "the stride", stride, 1);
  check_window_setting(op, "the padding", padding, 0);
  check_window_setting(op, "the output_padding", extra, 0);
  check_window_setting(op, "the dilation", dilation, 1);
  const int channel_axis = channels_last ? 3 : 1;
  const int height_axis = channels_last ? 1 : 2;
  const bool fits = given.rank() == 4 && weight.rank() == 4 && groups > 0 &&
                    groups <= std::max<Index>(weight[0], 1) && weight[0] % groups == 0 &&
                    given[channel_axis] == (transposed ? weight[0] : weight[1] * groups);
  require(fits, op, "an input of shape ", given, " does not fit a weight of ", weight,
          " with groups = ", groups, "; they must be ",
          channels_last ? "[batch, height, width, in]" : "[batch, in, height, width]", " and ",
          transposed ? "[in, out / groups" : "[out, in / groups",
          ", height, width], where groups divides in and out");
  const Size2d kernel(weight[2], weight[3]);
  check_window_setting(op, "the kernel", kernel, 1);
  const Index channels = transposed ? weight[1] * groups : weight[0];
  if (bias != nullptr) {
    require(*bias == Shape{channels}, op, "a bias of shape ", *bias, " must have one element for ",
            "each of the result's ", channels, " channels");
  }

  const Size2d from(given[height_axis], given[height_axis + 1]);
  const auto side = [&](Index Size2d::* axis) -> Index {
    const Index reach = dilation.*axis * (kernel.*axis - 1) + 1 - 2 * padding.*axis;
    if (!transposed) return from.*axis < reach ? 0 : (from.*axis - reach) / stride.*axis + 1;
    require(extra.*axis < stride.*axis, op, "the output_padding ", extra,
            " must be less than the stride ", stride);
    return (from.*axis - 1) * stride.*axis + reach + extra.*axis;
  };
  const Size2d to(side(&Size2d::height), side(&Size2d::width));
  require(std::min({from.height, from.width, to.height, to.width}) > 0, op, "images of ", from,
          " are too small for a kernel of ", kernel, " with padding ", padding, " and dilation ",
          dilation);
  return {given[0],
          groups,
          weight[1] * groups,
          weight[0],
          transposed ? to : from,
          transposed ? from : to,
          kernel,
          stride,
          padding,
          dilation};
}

}  // namespace retape::detail
