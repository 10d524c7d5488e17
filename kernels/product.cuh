// The matrix product of last resort, for a problem that cuBLASLt has no algorithm for.
#pragma once

#include "retape/core/fold.hpp"
#include "retape/kernels/threads.cuh"

namespace retape::detail::kernels {

template <class T>
struct StridedMatrices {
  T* data;
  Index batch_stride;
  Index row_stride;
  Index column_stride;

  __device__ Index at(Index batch, Index row, Index column) const {
    return batch * batch_stride + row * row_stride + column * column_stride;
  }
};

/// One thread computes one element of out = a * b + addend + bias. The addend has the layout of
/// `out`. It and the bias may be null.
template <class T, class Out>
struct PlainProduct {
  Index rows;
  Index columns;
  Index depth;
  StridedMatrices<const T> a;
  StridedMatrices<const T> b;
  StridedMatrices<Out> out;
  const Out* addend;
  const Out* bias;

  __device__ void operator()(Index element) const {
    using C = Wide<T>;
    const Index column = element % columns;
    const Index row = element / columns % rows;
    const Index batch = element / columns / rows;
    const Index place = out.at(batch, row, column);
    LongSum<C> sum = addend != nullptr ? convert<C>(addend[place]) : C{0};
    if (bias != nullptr) sum += convert<C>(bias[column]);
    for (Index k = 0; k < depth; ++k) {
      sum += convert<C>(a.data[a.at(batch, row, k)]) * convert<C>(b.data[b.at(batch, k, column)]);
    }
    out.data[place] = convert<Out>(static_cast<C>(sum));
  }
};

}  // namespace retape::detail::kernels
