#pragma once

#include <algorithm>

#include "retape/ops/reductions.hpp"

namespace retape::detail {

RETAPE_INLINE ReductionPlan::ReductionPlan(const Shape& shape, const Dims& dims, bool keepdim,
                                           std::string_view op) {
  const Dims axes = dims.empty() ? axes_in_order(shape.rank()) : distinct_axes(shape, dims, op);
  const Index first = axes.empty() ? 0 : std::ranges::min(axes);
  Dims later;
  folded = {1, 1, 1};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool reduced = std::ranges::count(axes, axis) != 0;
    const int part = reduced ? 1 : 2 * static_cast<int>(axis > first);
    folded[part] *= shape[axis];
    (part == 2 ? later : order).push_back(axis);
    if (!reduced || keepdim) result.push_back(reduced ? 1 : shape[axis]);
  }
  for (const Index axis : later) order.push_back(axis);
}

RETAPE_INLINE Index reduced_count(const Shape& shape, const Dims& dims, std::string_view op) {
  return ReductionPlan(shape, dims, false, op).folded[1];
}

}  // namespace retape::detail
