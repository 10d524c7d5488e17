// The CPU's hashes of memory, by which ranks and replays compare values.
#pragma once

#include <cstdint>
#include <span>

#include "retape/core/byte_digest.hpp"

namespace retape::detail::cpu {

struct Digests {
  static void digests(std::span<const ByteSpan> spans, std::uint64_t* results);
};

}  // namespace retape::detail::cpu

#ifndef RETAPE_COMPILED
#include "retape/cpu/digests.ipp"
#endif
