// Folds and running sums along the middle axis of [outer, size, inner]. A long axis is cut into
// pieces, whose results are folded afterwards: atomics would add them in no fixed order.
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

/// Folds rows [first, end) of one pack of columns for each x, with the threads along y sharing the
/// rows. The threads at y = 0 get the results.
template <Fold kind, int n, class C, class T>
__device__ __forceinline__ Pack<C, n> fold_down(const T* column, Index step, Index first,
                                                Index end) {
  auto result = repeated<n>(Folder<kind, C>::identity);
  const auto include = [&](const Pack<C, n>& values) {
    result = make_pack<n>([&](int i) { return Folder<kind, C>{}(result[i], values[i]); });
  };
#pragma unroll 4
  for (Index row = first + threadIdx.y; row < end; row += blockDim.y) {
    include(converted<C>(load<n>(column + row * step)));
  }
  auto* by_thread = shared_memory<Pack<C, n>>() + threadIdx.x;
  by_thread[threadIdx.y * blockDim.x] = result;
  __syncthreads();
  if (threadIdx.y > 0) return result;
  for (unsigned y = 1; y < blockDim.y; ++y) include(by_thread[y * blockDim.x]);
  return result;
}

/// Whether all other blocks with this blockIdx.x have got here, so that their writes can be read.
/// The ticket is 0 before the launch, and again after it.
__device__ __forceinline__ bool is_last_block(unsigned* tickets) {
  bool* const last = shared_memory<bool>();
  __syncthreads();  // the block has written, and is done with its shared memory
  if (threadIdx.x == 0 && threadIdx.y == 0) {
    __threadfence();
    *last = atomicAdd(tickets + blockIdx.x, 1U) == gridDim.y - 1;
    if (*last) tickets[blockIdx.x] = 0;
    __threadfence();
  }
  __syncthreads();
  const bool result = *last;
  __syncthreads();  // every thread has read it
  return result;
}

/// Threads lie along `inner` in x, so that they read neighbours, and along the fold in y. `partial`
/// is [outer, pieces, inner]. With `tickets`, the block that ends last folds it into `out`.
/// Without the second bound, the compiler spills registers to fit more blocks on an A100.
template <Fold kind, int n, class T, class C>
__global__ void __launch_bounds__(block_size, 4)
    fold_columns(AxisSplit split, Pieces pieces, const T* x, C* partial, unsigned* tickets,
                 C* out) {
  const bool inside = thread_index() * n < split.outer * split.inner;
  const Index outer = inside ? thread_index() * n / split.inner : 0;
  const Index column = thread_index() * n % split.inner;
  const bool writes = inside && threadIdx.y == 0;
  C* const pieces_of_column = partial + outer * pieces.count * split.inner + column;
  const auto of_piece = fold_down<kind, n, C>(
      x + outer * split.size * split.inner + column, split.inner, blockIdx.y * pieces.length,
      inside ? least((blockIdx.y + 1) * pieces.length, split.size) : 0);
  if (writes) store(pieces_of_column + blockIdx.y * split.inner, of_piece);
  if (tickets == nullptr || !is_last_block(tickets)) return;
  const auto total =
      fold_down<kind, n, C>(pieces_of_column, split.inner, 0, inside ? pieces.count : 0);
  if (writes) store(out + outer * split.inner + column, total);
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
