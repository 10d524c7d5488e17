// Pads rows of token ids to one length.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <ranges>
#include <vector>

#include "retape/core/macros.hpp"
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
data::PaddedRows pad_joined_rows(const std::vector<Index>& joined, const std::vector<Index>& ends,
                                 Index pad_value);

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

#ifndef RETAPE_COMPILED
#include "retape/data/padding.ipp"
#endif
