#pragma once

#include <optional>

#include "retape/core/layout.hpp"

namespace retape::detail {

RETAPE_INLINE Layout Layout::contiguous(const Shape& shape, Index offset) {
  Layout layout{shape, shape, offset};
  Index stride = 1;
  for (int dim = shape.rank() - 1; dim >= 0; --dim) {
    layout.strides[dim] = stride;
    stride *= shape[dim];
  }
  return layout;
}

RETAPE_INLINE bool Layout::is_contiguous() const {
  Index expected = 1;
  for (int dim = shape.rank() - 1; dim >= 0; --dim) {
    if (shape[dim] != 1 && strides[dim] != expected) return shape.numel() == 0;
    expected *= shape[dim];
  }
  return true;
}

RETAPE_INLINE Layout Layout::permuted(const Dims& order) const {
  Layout result = *this;
  for (int dim = 0; dim < order.rank(); ++dim) {
    result.shape[dim] = shape[static_cast<int>(order[dim])];
    result.strides[dim] = strides[static_cast<int>(order[dim])];
  }
  return result;
}

RETAPE_INLINE Layout Layout::sliced(int axis, Index start, Index count, Index step) const {
  Layout result = *this;
  result.shape[axis] = count;
  result.strides[axis] *= count > 1 ? step : 1;
  // An empty window must not point past the storage.
  result.offset = result.shape.numel() == 0 ? 0 : offset + start * strides[axis];
  return result;
}

RETAPE_INLINE Layout Layout::expanded(const Shape& target) const {
  if (target == shape) return *this;
  Layout result{target, target, offset};
  for (int dim = -target.rank(); dim < 0; ++dim) {
    result.strides[dim] = dim >= -shape.rank() && shape[dim] != 1 ? strides[dim] : 0;
  }
  return result;
}

RETAPE_INLINE Layout Layout::collapsed() const {
  if (is_contiguous()) return {{shape.numel()}, {1}, offset};
  Layout result{{}, {}, offset};
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (shape[dim] == 1) continue;
    if (!result.shape.empty() && result.strides[-1] == strides[dim] * shape[dim]) {
      result.shape[-1] *= shape[dim];
      result.strides[-1] = strides[dim];
    } else {
      result.shape.push_back(shape[dim]);
      result.strides.push_back(strides[dim]);
    }
  }
  return result.shape.empty() ? Layout{{1}, {1}, offset} : result;
}

RETAPE_INLINE std::optional<Layout> Layout::reshaped(const Shape& target) const {
  Layout result = contiguous(target, offset);
  if (is_contiguous()) return result;

  // Each evenly spaced run must split exactly into axes of the target.
  const Layout runs = collapsed();
  int run = runs.shape.rank() - 1;
  Index covered = 1;
  for (int dim = target.rank() - 1; dim >= 0; --dim) {
    if (covered == runs.shape[run] && run > 0) {
      --run;
      covered = 1;
    }
    result.strides[dim] = runs.strides[run] * covered;
    covered *= target[dim];
    if (runs.shape[run] % covered != 0) return std::nullopt;
  }
  return result;
}

}  // namespace retape::detail
