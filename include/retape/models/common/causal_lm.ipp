#pragma once

#include "retape/models/common/causal_lm.hpp"

namespace retape::detail {

RETAPE_INLINE std::vector<Index> successor_labels(std::vector<Index> labels, const Shape& shape,
                                                  const Shape& ids,
                                                  const SequenceOffsets& offsets) {
  require(shape == ids, "CausalLM", "the labels have shape ", shape, " and input_ids ", ids,
          "; they must be equal");
  if (labels.empty()) return labels;
  std::shift_left(labels.begin(), labels.end(), 1);
  const auto end_sequence = [&](Index end) {
    if (end > 0 && end <= std::ssize(labels)) labels[end - 1] = -100;
  };
  if (offsets.defined()) {
    std::ranges::for_each(offsets.values(), end_sequence);
  } else if (shape.rank() == 2) {
    for (Index row = 1; row <= shape[0]; ++row) end_sequence(row * shape[1]);
  }
  return labels;
}

}  // namespace retape::detail
