#pragma once

#include <cstdint>
#include <vector>

#include "retape/core/shape.hpp"

namespace retape::data {

/// Decoded 8-bit pixels, from the top left corner.
struct Image {
  Index height = 0;
  Index width = 0;
  Index channels = 0;                ///< 1 (grey) or 3 (RGB)
  std::vector<std::uint8_t> pixels;  ///< [height, width, channels]

  bool operator==(const Image&) const = default;
};

}  // namespace retape::data

namespace retape::detail {

/// JPEG's own limit. It bounds the work of resizing a sliver.
inline constexpr Index max_image_side = 65535;

struct PixelBox {
  Index top = 0;
  Index left = 0;
  Index height = 0;
  Index width = 0;
};

/// ITU-R 601's weights in 16-bit fixed point, which rounds as Pillow does.
inline std::uint8_t luma(int red, int green, int blue) {
  return static_cast<std::uint8_t>((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16);
}

}  // namespace retape::detail
