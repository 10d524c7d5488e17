#pragma once

#include <algorithm>
#include <cmath>

#include "retape/ops/interpolate.hpp"

namespace retape::detail {

/// Keys' kernel, with PyTorch's a = -0.75.
inline double cubic_weight(double distance) {
  constexpr double a = -0.75;
  const double d = std::abs(distance);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

RETAPE_INLINE Taps interpolation_taps(Index from, Index to, const InterpolateOptions& options) {
  const Index shorter = options.align_corners ? 1 : 0;
  const double step =
      static_cast<double>(from - shorter) / static_cast<double>(std::max<Index>(to - shorter, 1));
  const double half = options.align_corners ? 0 : 0.5;
  const auto of_output = [=](Index place, const Taps::Add& add_tap) {
    const double centre = (static_cast<double>(place) + half) * step - half;
    const auto left = static_cast<Index>(std::floor(centre));
    const auto add = [&](Index tap, double weight) {
      if (weight != 0) add_tap(std::clamp<Index>(tap, 0, from - 1), weight);
    };
    if (options.mode == Interpolation::nearest) {  // in float, whose rounding PyTorch shows
      add(static_cast<Index>(static_cast<float>(place) * static_cast<float>(step)), 1.0);
    } else if (options.mode == Interpolation::bilinear) {
      add(left, static_cast<double>(left + 1) - centre);
      add(left + 1, centre - static_cast<double>(left));
    } else {
      for (Index tap = left - 1; tap <= left + 2; ++tap) {
        add(tap, cubic_weight(static_cast<double>(tap) - centre));
      }
    }
  };
  return {from, to, of_output};
}

}  // namespace retape::detail
