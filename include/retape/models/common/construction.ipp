#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "retape/models/common/construction.hpp"

namespace retape::detail {

RETAPE_INLINE void check_labels(Index num_labels, const std::vector<std::string>& id2label,
                                std::string_view op) {
  require(id2label.empty() || std::ssize(id2label) == num_labels, op, "num_labels is ", num_labels,
          ", but id2label has ", id2label.size(), " names; set both, or clear id2label");
}

RETAPE_INLINE double drop_path_at(Index layer, Index layers, double last_rate) {
  return last_rate * static_cast<double>(layer) /
         static_cast<double>(std::max<Index>(layers - 1, 1));
}

RETAPE_INLINE void check_token_rows(const Shape& shape, Index max_length, std::string_view model) {
  require(shape.rank() == 2 && shape[1] > 0, model, "input_ids of shape ", shape,
          " must be [batch, length], with at least one token in a row");
  require(shape[1] <= max_length, model, "the input has ", shape[1],
          " tokens in a row, but the model has positions for ", max_length, "; truncate it");
}

RETAPE_INLINE std::vector<Index> leading_places(const SequenceOffsets& offsets, Index length) {
  std::vector<Index> places = offsets.positions();
  const std::vector<Index> rows = offsets.sequence_ids();
  for (std::size_t k = 0; k < places.size(); ++k) places[k] += rows[k] * length;
  return places;
}

}  // namespace retape::detail
