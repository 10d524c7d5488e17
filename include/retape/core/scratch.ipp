#pragma once

#include "retape/core/scratch.hpp"

namespace retape::detail {

RETAPE_INLINE std::size_t scratch_bytes(Index count, std::size_t element_bytes) {
  constexpr std::size_t most_bytes = std::size_t{1} << 60U;
  require(count >= 0 && static_cast<std::size_t>(count) <= most_bytes / element_bytes, "Scratch",
          "cannot hold ", count, " elements; the count must not be negative, nor overflow a size");
  return static_cast<std::size_t>(count) * element_bytes;
}

}  // namespace retape::detail
