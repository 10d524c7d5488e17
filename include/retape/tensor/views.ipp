#pragma once

#include <algorithm>
#include <memory>

#include "retape/tensor/view_operations.hpp"
#include "retape/tensor/views.hpp"

namespace retape::detail {

RETAPE_INLINE Variable copy(const Variable& x) {
  const Array output = allocate_output("contiguous", *x.array.type, x.shape());
  Variable result;
  const Origin origin = current_origin();  // a copy on the way to an op does not take its place
  run(std::make_unique<CopyOperation>(), {x}, {&output, 1}, {&result, 1});
  current_origin() = origin;
  return result;
}

RETAPE_INLINE Variable contiguous(const Variable& x) {
  return x.array.layout.is_contiguous() ? x : copy(x);
}

/// Returns `shape` with its one -1, if any, replaced by the size that fits.
inline Shape infer_shape(const Shape& from, const Shape& shape) {
  require(std::ranges::count(shape, -1) <= 1, "reshape", "cannot reshape ", from, " to ", shape,
          "; only one size may be -1");
  Shape known = shape;
  const auto free_axis = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
  if (free_axis < shape.rank()) known[free_axis] = 1;
  check_sizes(known, "reshape");
  if (free_axis < shape.rank()) {
    require(known.numel() != 0, "reshape", "cannot infer -1 in ", shape, " from ", from,
            "; the other sizes must not be 0");
    known[free_axis] = from.numel() / known.numel();
  }
  require(known.numel() == from.numel(), "reshape", "cannot reshape ", from, " to ", shape,
          "; both must have the same number of elements");
  return known;
}

RETAPE_INLINE Variable reshape(const Variable& x, const Shape& shape) {
  const Shape target = infer_shape(x.shape(), shape);
  if (const auto layout = x.array.layout.reshaped(target)) return view<ReshapeView>(x, *layout);
  return view<ReshapeView>(copy(x), Layout::contiguous(target));
}

RETAPE_INLINE Dims distinct_axes(const Shape& shape, const Dims& dims, std::string_view op) {
  Dims axes;
  for (const Index dim : dims) {
    const int axis = shape.axis(dim, op);
    require(std::ranges::count(axes, axis) == 0, op, "dims ", dims, " name an axis of shape ",
            shape, " twice");
    axes.push_back(axis);
  }
  return axes;
}

RETAPE_INLINE Dims axes_in_order(int rank) {
  Dims axes;
  for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

RETAPE_INLINE Variable permute(const Variable& x, const Dims& dims) {
  require(dims.rank() == x.shape().rank(), "permute", "dims ", dims, " do not fit shape ",
          x.shape(), "; name each axis once");
  const Dims order = distinct_axes(x.shape(), dims, "permute");
  Dims inverse = order;
  for (int axis = 0; axis < order.rank(); ++axis) inverse[static_cast<int>(order[axis])] = axis;
  return view<PermuteView>(x, x.array.layout.permuted(order), inverse);
}

RETAPE_INLINE Variable transpose(const Variable& x, Index dim0, Index dim1) {
  Dims order = axes_in_order(x.shape().rank());
  const int first = x.shape().axis(dim0, "transpose");
  const int second = x.shape().axis(dim1, "transpose");
  std::swap(order[first], order[second]);
  return permute(x, order);
}

RETAPE_INLINE Variable slice(const Variable& x, const Window& window) {
  return view<SliceView>(x, window.of(x.array).layout, window);
}

}  // namespace retape::detail
