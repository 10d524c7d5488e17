#pragma once

#include <array>
#include <cstddef>
#include <iomanip>
#include <string>

#include "retape/core/error.hpp"

namespace retape {

inline namespace literals {
/// Numbers of bytes, in powers of 1024: `512_MiB`.
constexpr std::size_t operator""_KiB(unsigned long long count) { return count << 10U; }
constexpr std::size_t operator""_MiB(unsigned long long count) { return count << 20U; }
constexpr std::size_t operator""_GiB(unsigned long long count) { return count << 30U; }
}  // namespace literals

namespace detail {

/// "640 B", "1.5 MiB".
inline std::string readable_bytes(std::size_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB"};
  auto size = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; size >= 1024 && unit + 1 < units.size(); ++unit) size /= 1024;
  return join(std::fixed, std::setprecision(unit == 0 ? 0 : 1), size, ' ', units[unit]);
}

}  // namespace detail
}  // namespace retape
