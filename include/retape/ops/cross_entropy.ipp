#pragma once

#include "retape/ops/cross_entropy.hpp"

namespace retape::detail {

RETAPE_INLINE Dims cross_entropy_axes(const Shape& logits, const Shape& labels, const Shape* weight,
                                      bool weight_requires_grad, double label_smoothing) {
  constexpr std::string_view op = "cross_entropy";
  const int class_axis = logits.rank() > 1 ? 1 : 0;
  Shape positions = logits;
  if (!logits.empty()) positions.erase(class_axis);
  require(!logits.empty() && labels == positions, op, "logits of shape ", logits,
          " do not fit labels of ", labels,
          "; they must be [batch, classes, ...] and [batch, ...]");
  require(label_smoothing >= 0 && label_smoothing <= 1, op,
          "label_smoothing must lie in [0, 1], but it is ", label_smoothing);
  if (weight != nullptr) {
    require(*weight == Shape{logits[class_axis]} && !weight_requires_grad, op, "a weight of shape ",
            *weight, " for logits of ", logits, " must be [classes] and need no gradient");
  }
  Dims order = axes_in_order(logits.rank());
  order.erase(class_axis);
  order.push_back(class_axis);
  return order;
}

}  // namespace retape::detail
