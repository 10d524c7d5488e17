#pragma once

#include <array>
#include <cstddef>
#include <iomanip>
#include <string>

#include "retape/core/bytes.hpp"

namespace retape::detail {

RETAPE_INLINE std::string readable_bytes(std::size_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB"};
  auto size = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; size >= 1024 && unit + 1 < units.size(); ++unit) size /= 1024;
  return join(std::fixed, std::setprecision(unit == 0 ? 0 : 1), size, ' ', units[unit]);
}

}  // namespace retape::detail
