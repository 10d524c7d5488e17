#pragma once

#include <algorithm>
#include <optional>

#include "retape/core/shape.hpp"

namespace retape::detail {

RETAPE_INLINE void check_sizes(const Shape& shape, std::string_view op) {
  Index count = 1;
  for (const Index size : shape) {
    require(size >= 0, op, "shape ", shape, " has a negative size");
    require(size <= max_elements / count, op, "shape ", shape, " exceeds 2^48 elements");
    count *= std::max<Index>(size, 1);
  }
}

RETAPE_INLINE std::optional<Shape> try_broadcast(const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int dim = -std::min(a.rank(), b.rank()); dim < 0; ++dim) {
    if (a[dim] != b[dim] && a[dim] != 1 && b[dim] != 1) return std::nullopt;
    result[dim] = a[dim] == 1 ? b[dim] : a[dim];
  }
  return result;
}

RETAPE_INLINE Shape broadcast(const Shape& a, const Shape& b, std::string_view op) {
  if (a == b) return a;
  const std::optional<Shape> result = try_broadcast(a, b);
  if (!result) {
    fail(op, "shapes ", a, " and ", b,
         " do not broadcast; aligned from the right, sizes must be equal or 1");
  }
  return *result;
}

RETAPE_INLINE AxisSplit split_around(const Shape& shape, int first, int last) {
  return {shape.slice(0, first).numel(), shape.slice(first, last).numel(),
          shape.slice(last, shape.rank()).numel()};
}

RETAPE_INLINE AxisSplit split_around(const Shape& shape, int axis) {
  return split_around(shape, axis, axis + 1);
}

}  // namespace retape::detail

namespace retape {

RETAPE_INLINE Shape Shape::slice(int first, int last) const {
  Shape part;
  for (int dim = first; dim < last; ++dim) part.push_back((*this)[dim]);
  return part;
}

RETAPE_INLINE void Shape::insert(int position, Index size) {
  require(rank_ < max_rank, "Shape", "cannot add an axis to ", *this, "; a tensor has at most 8");
  require(position >= 0 && position <= rank_, "Shape", "cannot insert at ", position, " in ",
          *this);
  for (int dim = rank_++; dim > position; --dim) sizes_[dim] = sizes_[dim - 1];
  sizes_[position] = size;
}

RETAPE_INLINE void Shape::erase(int dim) {
  for (int next = axis(dim, "Shape") + 1; next < rank_; ++next) sizes_[next - 1] = sizes_[next];
  sizes_[--rank_] = 0;
}

RETAPE_INLINE void Shape::refuse_axis(Index dim, std::string_view op) const {
  detail::fail(op, "dim ", dim, " is out of range for shape ", *this, "; it must lie in [", -rank_,
               ", ", rank_, ")");
}

}  // namespace retape
