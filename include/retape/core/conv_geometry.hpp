// A convolution as backends see it. Images are contiguous [batch, height, width, channels], and
// weights [out_channels, in_channels / groups, height, width].
#pragma once

#include <compare>
#include <cstdint>

#include "retape/core/size2d.hpp"

namespace retape::detail {

/// Each of a convolution's three arrays can be computed from the other two.
enum class ConvPass : std::uint8_t {
  output,       ///< from the input and the weight
  input_grad,   ///< from the output's gradient and the weight
  weight_grad,  ///< from the input and the output's gradient
};

struct ConvGeometry {
  Index batch;
  Index groups;
  Index in_channels;
  Index out_channels;
  Size2d input;
  Size2d output;
  Size2d kernel;
  Size2d stride;
  Size2d padding;
  Size2d dilation;

  auto operator<=>(const ConvGeometry&) const = default;

  Shape input_shape() const { return {batch, input.height, input.width, in_channels}; }
  Shape output_shape() const { return {batch, output.height, output.width, out_channels}; }
  Shape weight_shape() const {
    return {out_channels, in_channels / groups, kernel.height, kernel.width};
  }

  Shape first_shape(ConvPass pass) const {
    return pass == ConvPass::input_grad ? output_shape() : input_shape();
  }
  Shape second_shape(ConvPass pass) const {
    return pass == ConvPass::weight_grad ? output_shape() : weight_shape();
  }
  Shape result_shape(ConvPass pass) const {
    if (pass == ConvPass::output) return output_shape();
    return pass == ConvPass::input_grad ? input_shape() : weight_shape();
  }
};

}  // namespace retape::detail
