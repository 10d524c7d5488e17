// Sorting the lines of [outer, size, inner]. In each round of a merge sort every element finds its
// own place by a binary search, so threads need nothing from each other.
#pragma once

#include "retape/kernels/row.cuh"

namespace retape::detail::kernels {

/// A strict order of a line's positions. NaN counts as largest, and of equals the first wins.
template <class T>
struct LineOrder {
  AxisSplit split;
  bool largest;
  const T* x;

  __device__ const T* start(Index line) const {
    return x + line / split.inner * split.size * split.inner + line % split.inner;
  }

  __device__ bool before(const T* line, Index a, Index b) const {
    const auto first = convert<Wide<T>>(line[a * split.inner]);
    const auto second = convert<Wide<T>>(line[b * split.inner]);
    if (first > second || (is_nan(first) && !is_nan(second))) return largest;
    if (second > first || (is_nan(second) && !is_nan(first))) return !largest;
    return a < b;
  }
};

inline constexpr Index first_run_length = 64;

/// Sorts short runs by counting. `to` is [lines, size].
template <class T>
struct SortRuns {
  LineOrder<T> order;
  Index* to;

  __device__ void operator()(Index at) const {
    const Index size = order.split.size;
    const Index own = at % size;
    const Index first = own / first_run_length * first_run_length;
    const T* line = order.start(at / size);
    Index place = first;
    for (Index other = first; other < least(first + first_run_length, size); ++other) {
      if (order.before(line, other, own)) ++place;
    }
    to[at - own + place] = own;
  }
};

template <class T>
struct MergeRuns {
  LineOrder<T> order;
  Index length;
  const Index* from;
  Index* to;

  __device__ void operator()(Index at) const {
    const Index size = order.split.size;
    const Index place = at % size;
    const Index run = place / length;
    const Index sibling = least((run ^ 1) * length, size);
    const T* line = order.start(at / size);
    Index low = sibling;
    for (Index high = least(sibling + length, size); low < high;) {
      const Index middle = (low + high) / 2;
      if (order.before(line, from[at - place + middle], from[at])) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    to[at - run % 2 * length + (low - sibling)] = from[at];
  }
};

/// Finds each line's best position, without sorting the line.
template <class T>
__global__ void __launch_bounds__(max_row_threads) find_best(LineOrder<T> order, Index* out) {
  if (row_index() >= order.split.outer * order.split.inner) return;
  const auto better = [&, line = order.start(row_index())](Index a, Index b) {
    return order.before(line, a, b) ? a : b;
  };
  Index best = 0;
  for (Index i = threadIdx.x; i < order.split.size; i += blockDim.x) best = better(i, best);
  best = across_row(Pack<Index, 1>{best}, better)[0];
  if (threadIdx.x == 0) out[row_index()] = best;
}

}  // namespace retape::detail::kernels
