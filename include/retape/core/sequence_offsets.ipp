#pragma once

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "retape/core/sequence_offsets.hpp"

namespace retape {

RETAPE_INLINE SequenceOffsets::SequenceOffsets(std::vector<Index> offsets) {
  constexpr std::string_view name = "SequenceOffsets";
  require(!offsets.empty(), name, "there are no offsets; a batch without sequences has {0}");
  require(offsets[0] == 0, name, "the first offset must be 0, but it is ", offsets[0],
          "; for lengths, use SequenceOffsets::from_lengths");
  for (std::size_t k = 1; k < offsets.size(); ++k) {
    require(offsets[k] >= offsets[k - 1], name, "offset ", k, " is ", offsets[k],
            ", which is below the one before it, ", offsets[k - 1]);
    max_length_ = std::max(max_length_, offsets[k] - offsets[k - 1]);
  }
  offsets_ = std::make_shared<const std::vector<Index>>(std::move(offsets));
}

RETAPE_INLINE SequenceOffsets SequenceOffsets::from_lengths(const std::vector<Index>& lengths) {
  std::vector<Index> offsets{0};
  for (const Index length : lengths) {
    require(length >= 0 && length <= std::numeric_limits<Index>::max() - offsets.back(),
            "SequenceOffsets", "sequence ", offsets.size() - 1, " has the length ", length,
            "; lengths must not be negative, nor overflow their sum");
    offsets.push_back(offsets.back() + length);
  }
  return SequenceOffsets(std::move(offsets));
}

RETAPE_INLINE const std::vector<Index>& SequenceOffsets::values() const {
  require(defined(), "SequenceOffsets", "the offsets are undefined");
  return *offsets_;
}

RETAPE_INLINE Index SequenceOffsets::start(Index sequence) const {
  require(sequence >= 0 && sequence <= count(), "SequenceOffsets", "there are only ", count(),
          " sequences, counted from 0");
  return values()[sequence];
}

RETAPE_INLINE std::vector<Index> SequenceOffsets::positions() const {
  std::vector<Index> all(tokens());
  for (Index k = 0; k < count(); ++k) {
    std::iota(all.begin() + start(k), all.begin() + start(k + 1), Index{0});
  }
  return all;
}

RETAPE_INLINE std::vector<Index> SequenceOffsets::sequence_ids() const {
  std::vector<Index> all(tokens());
  for (Index k = 0; k < count(); ++k) std::fill_n(all.begin() + start(k), length(k), k);
  return all;
}

namespace detail {

RETAPE_INLINE void check_packed(const Shape& shape, const SequenceOffsets& offsets,
                                std::string_view op, std::string_view name) {
  require(offsets.defined(), op, "the offsets are undefined");
  require(shape.rank() > 0 && shape[0] == offsets.tokens(), op, "the offsets end at ",
          offsets.tokens(), ", but ", name, " has shape ", shape,
          "; its first axis must have that many tokens");
}

}  // namespace detail
}  // namespace retape
