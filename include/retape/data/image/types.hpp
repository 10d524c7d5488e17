// The options of `read_image`, and the result of `read_image_header`.
#pragma once

#include "retape/core/shape.hpp"
#include "retape/core/size2d.hpp"

namespace retape::data {

struct ImageOptions {
  Index channels = 3;                  ///< 3 for RGB, 1 for grey
  Index max_pixels = Index{1} << 28;   ///< a header that promises more is refused
  bool apply_exif_orientation = true;  ///< false gives the pixels as they are stored
};

/// What `read_image_header` finds.
struct ImageHeader {
  Size2d size;      ///< of the pixels as they are stored
  int orientation;  ///< EXIF's: 1 is upright, and 5 to 8 swap the height and the width

  Size2d upright_size() const { return orientation < 5 ? size : Size2d(size.width, size.height); }
};

}  // namespace retape::data
