#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "retape/data/padding.hpp"

namespace retape::detail {

RETAPE_INLINE data::PaddedRows pad_joined_rows(const std::vector<Index>& joined,
                                               const std::vector<Index>& ends, Index pad_value) {
  data::PaddedRows padded;
  padded.rows = std::ssize(ends);
  Index start = 0;
  for (const Index end : ends) {
    padded.length = std::max(padded.length, end - start);
    start = end;
  }
  start = 0;
  for (const Index end : ends) {
    const std::size_t row_end = padded.values.size() + static_cast<std::size_t>(padded.length);
    padded.values.insert(padded.values.end(), joined.begin() + start, joined.begin() + end);
    padded.is_padding.resize(padded.values.size(), 0);
    padded.values.resize(row_end, pad_value);
    padded.is_padding.resize(row_end, 1);
    start = end;
  }
  padded.has_padding = padded.values.size() > joined.size();
  return padded;
}

}  // namespace retape::detail
