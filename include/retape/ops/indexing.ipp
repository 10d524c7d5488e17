#pragma once

#include <functional>

#include "retape/ops/indexing.hpp"

namespace retape::detail {

RETAPE_INLINE std::function<void(Index)> index_refusal(const Shape& shape, int axis,
                                                       std::string_view op) {
  return [shape, axis, op](Index bad) {
    fail(op, "index ", bad, " is out of range for dim ", axis, " of shape ", shape,
         "; it must lie in [0, ", shape[axis], ")");
  };
}

RETAPE_INLINE Shape selected_shape(const Shape& x, const Shape& index, int axis) {
  Shape result = x.slice(0, axis);
  for (const Index size : index) result.push_back(size);
  for (const Index size : x.slice(axis + 1, x.rank())) result.push_back(size);
  return result;
}

RETAPE_INLINE void check_index_shape(const Shape& shape, const Shape& index, int axis,
                                     std::string_view op) {
  require(index.rank() == shape.rank() && index.with(axis, 0) == shape.with(axis, 0), op,
          "the index has shape ", index, " and the tensor ", shape,
          "; they must be equal except in dim ", axis);
}

}  // namespace retape::detail
