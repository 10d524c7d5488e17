// A digest of memory is a sum of one term for each word. Integers sum to the same in any order, so
// it does not depend on the number of threads or on the width of vectors.
#pragma once

#include <cstdint>

#include "retape/core/macros.hpp"
#include "retape/core/shape.hpp"

namespace retape::detail {

/// Contiguous bytes in a device's memory, aligned to 16.
struct ByteSpan {
  const void* data;
  Index count;
};

/// The product makes a change's effect depend on its position, so that two changes do not cancel.
RETAPE_HOST_DEVICE constexpr std::uint64_t digest_term(std::uint64_t word, Index position) {
  const std::uint64_t keyed = word + static_cast<std::uint64_t>(position + 1) * 0x9E3779B97F4A7C15U;
  return (keyed & 0xFFFFFFFFU) * (keyed >> 32U) + (word << 32U | word >> 32U);
}

}  // namespace retape::detail
