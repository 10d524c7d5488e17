// The bodies of checksum.hpp.
#pragma once

#include <zlib.h>

#include "retape/train/checksum.hpp"

namespace retape::detail::training {

RETAPE_INLINE std::uint32_t checksum_of_bytes(std::span<const std::byte> bytes, std::uint32_t sum) {
  if (bytes.empty()) return sum;  // zlib takes a null pointer as a request for the initial value
  return static_cast<std::uint32_t>(
      crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace retape::detail::training
