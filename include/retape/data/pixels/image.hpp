// `Image`, and the small types and checks that all pixel processing shares.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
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

/// A resizing filter. The values are Pillow's, which preprocessor_config.json uses.
enum class Resample { bilinear = 2, bicubic = 3 };

}  // namespace retape::data

namespace retape::detail {

/// The longest side of an image, which is JPEG's own limit. It bounds the work of resizing a very
/// thin image.
inline constexpr Index max_image_side = 65535;

struct PixelBox {
  Index top = 0;
  Index left = 0;
  Index height = 0;
  Index width = 0;
};

/// Throws unless the sides, the channels and the number of bytes describe a valid image.
inline void check_image(const data::Image& image, std::string_view op) {
  require(std::min(image.height, image.width) >= 1 &&
              std::max(image.height, image.width) <= max_image_side &&
              (image.channels == 1 || image.channels == 3) &&
              std::ssize(image.pixels) == image.height * image.width * image.channels,
          op, "got an image of [", image.height, ", ", image.width, ", ", image.channels, "] in ",
          image.pixels.size(), " bytes, but it needs sides from 1 to ", max_image_side,
          ", 1 or 3 channels, and a byte for each value");
}

/// The grey of a colour, with ITU-R 601's weights in 16-bit fixed point, which rounds as Pillow
/// does.
inline std::uint8_t luma(int red, int green, int blue) {
  return static_cast<std::uint8_t>((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16);
}

}  // namespace retape::detail
