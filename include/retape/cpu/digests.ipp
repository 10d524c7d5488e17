#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <vector>

#include "retape/cpu/digests.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu {

inline std::uint64_t digest_of(const ByteSpan& span) {
  constexpr Index word_bytes = sizeof(std::uint64_t);
  constexpr Index piece_words = 8192;
  const auto* bytes = static_cast<const std::uint8_t*>(span.data);
  const Index words = span.count / word_bytes;
  std::atomic<std::uint64_t> total = 0;
  parallel_for(ceil_div(words, piece_words), piece_words, [=, &total](Index piece) {
    const Index first = piece * piece_words;
    total += sum_block<std::uint64_t>(std::min(piece_words, words - first), [=](Index i) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes + (first + i) * word_bytes, sizeof word);
      return digest_term(word, first + i);
    });
  });
  for (Index i = words * word_bytes; i < span.count; ++i) total += digest_term(bytes[i], i);
  return total;
}

RETAPE_INLINE Download Digests::digests(std::span<const ByteSpan> spans) {
  std::vector<std::uint64_t> results;
  for (const ByteSpan& span : spans) results.push_back(digest_of(span));
  return finished_download(results.data(), results.size() * sizeof(std::uint64_t));
}

}  // namespace retape::detail::cpu
