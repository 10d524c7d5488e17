// Folds and running sums along the middle axis of [outer, size, inner]. A long axis is cut into
// pieces, whose results another launch folds: atomics would add them in no fixed order.
#pragma once

#include "retape/kernels/row.cuh"

namespace retape::detail::kernels {

struct Pieces {
  Index count;
  Index length;
};

/// Folds contiguous rows, for inner = 1. `out` is [outer, pieces].
template <Fold kind, class T, class C>
__global__ void __launch_bounds__(max_row_threads)
    fold_rows(AxisSplit split, Pieces pieces, bool aligned, const T* x, C* out) {
  const Index row = row_index();
  if (row >= split.outer * pieces.count) return;
  const Index first = row % pieces.count * pieces.length;
  const RowSpan span{row / pieces.count * split.size + first,
                     least(pieces.length, split.size - first), aligned};
  C result = Folder<kind, C>::identity;
  span.for_each<lanes<T>>([&]<int n>(Lanes<n>, Index column) {
    const auto values = converted<C>(load<n>(x + span.start + column));
#pragma unroll
    for (int i = 0; i < n; ++i) result = Folder<kind, C>{}(result, values[i]);
  });
  result = fold_across_row<kind>(result);
  if (threadIdx.x == 0) out[row] = result;
}

/// Threads lie along `inner` in x, so that they read neighbours, and along the fold in y. `out` is
/// [outer, pieces, inner].
template <Fold kind, int n, class T, class C>
__global__ void __launch_bounds__(block_size)
    fold_columns(AxisSplit split, Pieces pieces, const T* x, C* out) {
  const Index outer = thread_index() * n / split.inner;
  const Index column = thread_index() * n % split.inner;
  const Index end = outer < split.outer ? least((blockIdx.y + 1) * pieces.length, split.size) : 0;
  auto result = repeated<n>(Folder<kind, C>::identity);
  const auto include = [&](const Pack<C, n>& values) {
    result = make_pack<n>([&](int i) { return Folder<kind, C>{}(result[i], values[i]); });
  };
#pragma unroll 4
  for (Index row = blockIdx.y * pieces.length + threadIdx.y; row < end; row += blockDim.y) {
    include(converted<C>(load<n>(x + (outer * split.size + row) * split.inner + column)));
  }

  auto* by_thread = shared_memory<Pack<C, n>>() + threadIdx.x;
  by_thread[threadIdx.y * blockDim.x] = result;
  __syncthreads();
  if (threadIdx.y > 0 || outer >= split.outer) return;
  for (unsigned y = 1; y < blockDim.y; ++y) include(by_thread[y * blockDim.x]);
  store(out + (outer * pieces.count + blockIdx.y) * split.inner + column, result);
}

template <class T>
using RunningTotal = std::conditional_t<Floating<T>, double, Index>;

/// Running sums, with one thread per line.
template <class T, class Out>
struct CumulativeSum {
  AxisSplit split;
  bool reverse;
  const T* x;
  Out* out;

  __device__ Index at(Index line, Index step) const {
    return (line / split.inner * split.size + (reverse ? split.size - 1 - step : step)) *
               split.inner +
           line % split.inner;
  }

  __device__ void operator()(Index line) const {
    RunningTotal<T> total = 0;
    for (Index step = 0; step < split.size; ++step) {
      total += convert<RunningTotal<T>>(x[at(line, step)]);
      out[at(line, step)] = convert<Out>(total);
    }
  }
};

/// Running sums with one warp per line, for lines whose elements are neighbours.
template <class T, class Out>
__global__ void __launch_bounds__(block_size) cumulative_sum_rows(CumulativeSum<T, Out> task) {
  const Index line = row_index();
  if (line >= task.split.outer) return;
  RunningTotal<T> before = 0;
  for (Index first = 0; first < task.split.size; first += warp_size) {
    const Index step = first + threadIdx.x;
    const bool inside = step < task.split.size;
    RunningTotal<T> total = inside ? convert<RunningTotal<T>>(task.x[task.at(line, step)]) : 0;
    for (unsigned distance = 1; distance < warp_size; distance *= 2) {
      const auto lower = __shfl_up_sync(all_lanes, total, distance);
      if (threadIdx.x >= distance) total += lower;
    }
    total += before;
    if (inside) task.out[task.at(line, step)] = convert<Out>(total);
    before = __shfl_sync(all_lanes, total, warp_size - 1);
  }
}

}  // namespace retape::detail::kernels
