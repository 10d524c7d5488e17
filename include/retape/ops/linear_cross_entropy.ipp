#pragma once

#include "retape/ops/linear_cross_entropy.hpp"

namespace retape::detail {

RETAPE_INLINE std::vector<LogitTile> logit_tiles(Index rows, Index classes,
                                                 LogitTileLimits limits) {
  std::vector<LogitTile> tiles;
  if (rows == 0) return tiles;
  const Index height = ceil_div(rows, ceil_div(rows, limits.rows));
  Index width = std::max<Index>(limits.logits / height, 1);
  if (width > 256) width = width / 256 * 256;  // so that every tile's weights are aligned
  // The classes are outermost, so each part of the weight and its gradient is fetched once.
  for (Index first_class = 0; first_class < classes; first_class += width) {
    for (Index row = 0; row < rows; row += height) {
      tiles.push_back(
          {row, std::min(height, rows - row), first_class, std::min(width, classes - first_class)});
    }
  }
  return tiles;
}

RETAPE_INLINE CountedLabels counted_labels(const Shape& logits, const Shape& shape,
                                           const std::vector<Index>& labels, Index ignore_index,
                                           double label_smoothing) {
  constexpr std::string_view op = "linear_cross_entropy";
  require(shape == logits.slice(0, logits.rank() - 1), op, "logits of shape ", logits,
          " do not fit labels of ", shape, "; they must be [..., classes] and [...]");
  require(label_smoothing >= 0 && label_smoothing <= 1, op,
          "label_smoothing must lie in [0, 1], but it is ", label_smoothing);
  CountedLabels counted;
  for (Index place = 0; place < std::ssize(labels); ++place) {
    const Index label = labels[place];
    if (label == ignore_index) continue;
    require(label >= 0 && label < logits[-1], op, "the label ", label, " is not one of the ",
            logits[-1], " classes");
    counted.places.push_back(place);
    counted.labels.push_back(label);
  }
  return counted;
}

}  // namespace retape::detail
