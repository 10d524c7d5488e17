// The arguments of one matrix product, as the CPU's GEMM routines take them.
#pragma once

#include "retape/core/shape.hpp"

namespace retape::detail::cpu {

/// A row-major matrix, or the transpose of one, with `leading_dimension` elements from one stored
/// row to the next.
template <class C>
struct GemmOperand {
  const C* data;
  Index leading_dimension;
  bool transposed;

  /// The submatrix that starts at that element.
  GemmOperand from(Index row, Index column) const {
    return {
        data + (transposed ? column * leading_dimension + row : row * leading_dimension + column),
        leading_dimension, transposed};
  }
};

struct GemmSize {
  Index rows;
  Index columns;
  Index depth;
};

/// out = a * b + start, for a contiguous `out`. No size is zero.
template <class C>
struct GemmArguments {
  GemmSize size;
  GemmOperand<C> a;
  GemmOperand<C> b;
  C* out;
  const C* start = nullptr;  ///< null, one row for all, or `out` itself
};

}  // namespace retape::detail::cpu
