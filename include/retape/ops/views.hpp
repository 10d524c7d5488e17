// Views as free functions. Each is also a member of every tensor, which documents it.
#pragma once

#include <limits>
#include <vector>

#include "retape/tensor/tensor.hpp"

namespace retape {

template <TensorLike X>
TensorOf<X> detach(const X& x) {
  return x.detach();
}

template <TensorLike X>
TensorOf<X> contiguous(const X& x) {
  return x.contiguous();
}

template <TensorLike X>
TensorOf<X> reshape(const X& x, const Shape& shape) {
  return x.reshape(shape);
}

template <TensorLike X>
TensorOf<X> flatten(const X& x, Index start_dim = 0, Index end_dim = -1) {
  return x.flatten(start_dim, end_dim);
}

template <TensorLike X>
TensorOf<X> squeeze(const X& x, Index dim) {
  return x.squeeze(dim);
}

template <TensorLike X>
TensorOf<X> unsqueeze(const X& x, Index dim) {
  return x.unsqueeze(dim);
}

template <TensorLike X>
TensorOf<X> permute(const X& x, const Dims& dims) {
  return x.permute(dims);
}

template <TensorLike X>
TensorOf<X> transpose(const X& x, Index dim0, Index dim1) {
  return x.transpose(dim0, dim1);
}

template <TensorLike X>
TensorOf<X> slice(const X& x, Index dim, Index start = 0,
                  Index end = std::numeric_limits<Index>::max(), Index step = 1) {
  return x.slice(dim, start, end, step);
}

template <TensorLike X>
TensorOf<X> narrow(const X& x, Index dim, Index start, Index length) {
  return x.narrow(dim, start, length);
}

template <TensorLike X>
TensorOf<X> select(const X& x, Index dim, Index index) {
  return x.select(dim, index);
}

template <TensorLike X>
TensorOf<X> expand(const X& x, const Shape& shape) {
  return x.expand(shape);
}

/// Consecutive views along `dim`, of the given sizes.
template <TensorLike X>
std::vector<TensorOf<X>> split(const X& x, const std::vector<Index>& sizes, Index dim = 0) {
  const Index total = x.shape()[x.shape().axis(dim, "split")];
  std::vector<TensorOf<X>> parts;
  Index start = 0;
  for (const Index size : sizes) {
    if (size < 0 || size > total - start) break;
    parts.push_back(x.narrow(dim, start, size));
    start += size;
  }
  require(parts.size() == sizes.size() && start == total, "split",
          "the sizes must be non-negative and add up to dim ", dim, " of shape ", x.shape());
  return parts;
}

/// Views of `size` positions each; the last may be shorter.
template <TensorLike X, detail::Integer Size>
std::vector<TensorOf<X>> split(const X& x, Size size, Index dim = 0) {
  const Index total = x.shape()[x.shape().axis(dim, "split")];
  const auto step = static_cast<Index>(size);
  require(step > 0, "split", "the size of a part of ", x.shape(), " must be positive, not ", step);
  std::vector<Index> sizes(static_cast<std::size_t>(total / step), step);
  if (total % step != 0 || total == 0) sizes.push_back(total % step);
  return split(x, sizes, dim);
}

/// At most `chunks` views of equal size; the last may be shorter.
template <TensorLike X>
std::vector<TensorOf<X>> chunk(const X& x, Index chunks, Index dim = 0) {
  const Index total = x.shape()[x.shape().axis(dim, "chunk")];
  require(chunks > 0, "chunk", "the number of chunks of ", x.shape(), " must be positive, not ",
          chunks);
  if (total == 0) return split(x, std::vector<Index>(static_cast<std::size_t>(chunks), 0), dim);
  return split(x, detail::ceil_div(total, chunks), dim);
}

/// One view per position of `dim`, without that axis.
template <TensorLike X>
std::vector<TensorOf<X>> unbind(const X& x, Index dim = 0) {
  std::vector<TensorOf<X>> parts;
  const Index count = x.shape()[x.shape().axis(dim, "unbind")];
  for (Index i = 0; i < count; ++i) parts.push_back(x.select(dim, i));
  return parts;
}

}  // namespace retape
