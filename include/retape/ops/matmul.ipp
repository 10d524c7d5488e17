#pragma once

#include <utility>

#include "retape/ops/matmul.hpp"

namespace retape::detail {

RETAPE_INLINE Shape product_shape(const Shape& a, const Shape& b) {
  Shape shape = broadcast(a.slice(0, a.rank() - 2), b.slice(0, b.rank() - 2), "matmul");
  shape.push_back(a[-2]);
  shape.push_back(b[-1]);
  return shape;
}

RETAPE_INLINE void broadcast_batches(Layout& a, Layout& b) {
  if (a.shape.rank() == 2 && b.shape.rank() == 2) return;
  const Shape shape = product_shape(a.shape, b.shape);
  a = a.expanded(shape.with(-1, a.shape[-1]));
  b = b.expanded(shape.with(-2, b.shape[-2]));
}

RETAPE_INLINE Layout transposed_matrices(Layout layout) {
  std::swap(layout.shape[-1], layout.shape[-2]);
  std::swap(layout.strides[-1], layout.strides[-2]);
  return layout;
}

RETAPE_INLINE Layout as_matrix(const Shape& shape) {
  const Index rows = shape.slice(0, shape.rank() - 1).numel();
  return Layout::contiguous({rows, shape[-1]});
}

RETAPE_INLINE void check_factors(const Shape& a, const Shape& b) {
  require(!a.empty() && !b.empty() && a[-1] == b[b.rank() == 1 ? 0 : -2], "matmul",
          "cannot multiply ", a, " by ", b,
          "; the first needs as many columns as the second has rows");
  if (a.rank() < 2 || b.rank() < 2) return;
  require(try_broadcast(a.slice(0, a.rank() - 2), b.slice(0, b.rank() - 2)).has_value(), "matmul",
          "cannot multiply ", a, " by ", b, "; the axes before the last two must broadcast");
}

RETAPE_INLINE ProductTarget product_target(BackwardFrame& frame, int input, bool adds_to_leaves) {
  const GradientSum& total = *frame.inputs[input].gradient;
  const bool add = total.defined() && (total.kind() == MemoryKind::activation || adds_to_leaves);
  const Array& target = add ? frame.running_total(input) : frame.open_term(input, total.type());
  return {target.address(), total.type().wide == nullptr, add};
}

}  // namespace retape::detail
