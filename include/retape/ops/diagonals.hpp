// Ops on the diagonals of matrices: tril, triu and eye.
#pragma once

#include <string_view>

#include "retape/ops/indexing.hpp"

namespace retape {

namespace detail {

/// column - row, over the last two axes of `shape`.
template <DeviceTag Device>
Tensor<Index, Device> diagonal_numbers(const Shape& shape, std::string_view op) {
  require(shape.rank() >= 2, op, "it needs at least two axes, but the shape is ", shape);
  return arange<Index, Device>(shape[-1]) - arange<Index, Device>(shape[-2]).unsqueeze(1);
}

}  // namespace detail

/// Zeros above the given diagonal of each matrix.
template <TensorLike X>
TensorOf<X> tril(const X& x, Index diagonal = 0) {
  return where(detail::diagonal_numbers<DeviceOf<X>>(x.shape(), "tril") <= diagonal, x, 0);
}

/// Zeros below the given diagonal of each matrix.
template <TensorLike X>
TensorOf<X> triu(const X& x, Index diagonal = 0) {
  return where(detail::diagonal_numbers<DeviceOf<X>>(x.shape(), "triu") >= diagonal, x, 0);
}

/// The identity matrix, [size, size].
template <Element T, DeviceTag Device = Cpu>
Tensor<T, Device> eye(Index size) {
  return one_hot<T>(arange<Index, Device>(size), size);
}

}  // namespace retape
