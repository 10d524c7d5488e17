#pragma once

#include <vector>

#include "retape/models/vitdet/detector.hpp"

namespace retape::models {

RETAPE_INLINE std::vector<PyramidLevel> pyramid_levels(const VitDetConfig& config,
                                                       Size2d image_size) {
  const Size2d grid = detail::patch_grid(image_size, config.patch_size, "VitDet");
  std::vector<PyramidLevel> levels;
  for (Index quarters = 1; quarters <= 16; quarters *= 2) {
    levels.push_back(
        {{detail::ceil_div(4 * grid.height, quarters), detail::ceil_div(4 * grid.width, quarters)},
         static_cast<double>(quarters * config.patch_size) / 4});
  }
  return levels;
}

}  // namespace retape::models
