#pragma once

#include <zlib.h>

#include <cstdint>
#include <ranges>

namespace trainer {

/// Goes on from `sum`, over the bytes of `values`. It is the same in every build.
std::uint32_t checksum_of(const std::ranges::contiguous_range auto& values, std::uint32_t sum = 0) {
  if (values.empty()) return sum;
  return static_cast<std::uint32_t>(crc32_z(sum, reinterpret_cast<const Bytef*>(values.data()),
                                            values.size() * sizeof values[0]));
}

}  // namespace trainer
