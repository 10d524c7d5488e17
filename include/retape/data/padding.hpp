#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <vector>

#include "retape/core/shape.hpp"

namespace retape::data {

/// Rows of one length, ready for `tensor`. `has_padding` says whether any was padded.
struct PaddedRows {
  Index rows = 0;
  Index length = 1;
  std::vector<Index> values;             ///< [rows, length]
  std::vector<std::uint8_t> is_padding;  ///< [rows, length]
  bool has_padding = false;
};

}  // namespace retape::data

namespace retape::detail {

template <class Row>
concept IndexRow =
    std::ranges::input_range<Row> && std::same_as<std::ranges::range_value_t<Row>, Index>;

/// `joined` holds the rows end to end, and `ends` where each one stops.
inline data::PaddedRows pad_joined_rows(const std::vector<Index>& joined,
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

namespace retape::data {

/// Pads on the right to the longest row. The length is at least 1, so that a model can take the
/// first position of an empty batch. Each row is read once, so a view may compute it.
template <std::ranges::input_range Rows>
  requires detail::IndexRow<std::ranges::range_reference_t<Rows>>
PaddedRows pad_rows(Rows&& rows, Index pad_value) {
  std::vector<Index> joined;
  std::vector<Index> ends;
  for (auto&& row : rows) {
    for (const Index value : row) joined.push_back(value);
    ends.push_back(std::ssize(joined));
  }
  return detail::pad_joined_rows(joined, ends, pad_value);
}

}  // namespace retape::data
