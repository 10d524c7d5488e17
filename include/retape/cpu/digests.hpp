// The CPU's hashes of memory, by which ranks and replays compare values.
#pragma once

#include <span>

#include "retape/core/byte_digest.hpp"
#include "retape/core/download.hpp"

namespace retape::detail::cpu {

struct Digests {
  static Download digests(std::span<const ByteSpan> spans);
};

}  // namespace retape::detail::cpu

#ifndef RETAPE_COMPILED
#include "retape/cpu/digests.ipp"
#endif
