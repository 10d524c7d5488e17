// Resizing of images by nearest, bilinear or bicubic interpolation.
#pragma once

#include <cstdint>

#include "retape/ops/resampling.hpp"

namespace retape {

/// The `mode` of PyTorch's `interpolate`.
enum class Interpolation : std::uint8_t { nearest, bilinear, bicubic };

struct InterpolateOptions {
  Interpolation mode = Interpolation::nearest;
  /// Lines up the centres of the corner pixels, and not their outer edges.
  bool align_corners = false;
  /// The input and the result are [batch, height, width, channels].
  bool channels_last = false;
};

namespace detail {

/// The taps along one axis. Edges repeat, and nothing is antialiased.
Taps interpolation_taps(Index from, Index to, const InterpolateOptions& options);

}  // namespace detail

/// Resizes images [batch, channels, height, width].
template <FloatingTensor X>
TensorOf<X> interpolate(const X& x, Size2d size, const InterpolateOptions& options = {}) {
  constexpr std::string_view op = "interpolate";
  const detail::ImageAxes axes(x.shape(), options.channels_last, op);
  detail::check_window_setting(op, "the size", size, 1);
  require(!options.align_corners || options.mode != Interpolation::nearest, op,
          "align_corners needs the mode bilinear or bicubic");
  if (size == axes.size()) return x;
  return detail::resample(op, x, axes, [&](Index Size2d::* axis) {
    return detail::interpolation_taps(axes.size().*axis, size.*axis, options);
  });
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/interpolate.ipp"
#endif
