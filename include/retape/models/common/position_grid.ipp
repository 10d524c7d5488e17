#pragma once

#include <algorithm>
#include <string_view>

#include "retape/models/common/position_grid.hpp"

namespace retape::detail {

RETAPE_INLINE Size2d patch_grid(Size2d image, Index patch_size, std::string_view model) {
  require(patch_size > 0 && std::min(image.height, image.width) >= patch_size, model,
          "images of size ", image, " are smaller than a patch of ", patch_size);
  return {image.height / patch_size, image.width / patch_size};
}

}  // namespace retape::detail
