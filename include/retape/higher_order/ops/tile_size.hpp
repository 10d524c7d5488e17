// How much of a fused op a higher derivative computes at a time.
#pragma once

#include "retape/core/array.hpp"
#include "retape/core/device.hpp"

namespace retape::detail::higher {

/// A tile has about so many elements, but no fewer rows than make its products efficient. A CPU's
/// tile stays in its cache, and a GPU's gives it enough to do. Tests lower the numbers, so that
/// small inputs have several tiles.
struct TileSize {
  Index elements;
  Index least_rows;
};

inline TileSize cpu_tile_size{Index{1} << 17, 64};
inline TileSize gpu_tile_size{Index{1} << 22, 64};

inline TileSize tile_size(const ArrayType& type) {
  return type.device == Cpu::name ? cpu_tile_size : gpu_tile_size;
}

}  // namespace retape::detail::higher
