#pragma once

#include <algorithm>
#include <utility>

#include "retape/models/bert/batch.hpp"

namespace retape::detail {

RETAPE_INLINE RealTokens::RealTokens(const std::vector<bool>& padding, Index rows) {
  std::vector<Index> ends{0};
  for (Index row = 0, place = 0; row < rows; ++row) {
    for (; place < (row + 1) * (std::ssize(padding) / rows); ++place) {
      if (!padding[place]) places.push_back(place);
    }
    ends.push_back(std::ssize(places));
  }
  offsets = SequenceOffsets(std::move(ends));
}

RETAPE_INLINE std::optional<std::vector<Index>> RealTokens::find(
    const std::vector<Index>& wanted) const {
  std::vector<Index> tokens;
  for (const Index place : wanted) {
    const auto found = std::ranges::lower_bound(places, place);
    if (found == places.end() || *found != place) return std::nullopt;
    tokens.push_back(found - places.begin());
  }
  return tokens;
}

}  // namespace retape::detail
