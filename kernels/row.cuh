// Threads that share a row. A short row has one warp, and a block has several such rows; a long row
// has a block to itself. Results are combined in a fixed order, so every run gives the same bits.
#pragma once

#include "retape/core/fold.hpp"
#include "retape/kernels/threads.cuh"

extern __shared__ __align__(16) unsigned char retape_shared_memory[];  // NOLINT

namespace retape::detail::kernels {

inline constexpr unsigned all_lanes = 0xFFFFFFFFU;
inline constexpr int max_row_threads = 512;
/// The shared memory that `across_row` needs for a row of several warps.
inline constexpr std::size_t row_shared_bytes = max_row_threads / warp_size * 2 * sizeof(double);

template <class T>
__device__ __forceinline__ T* shared_memory() {
  return reinterpret_cast<T*>(retape_shared_memory);
}

__device__ __forceinline__ Index row_index() {
  return Index{blockIdx.x} * blockDim.y + threadIdx.y;
}

/// Combines the values of the row's threads, and gives each the results.
template <class C, int n, class Combine>
__device__ __forceinline__ Pack<C, n> across_row(Pack<C, n> values, const Combine& combine) {
  static_assert(sizeof values <= 2 * sizeof(double));
#pragma unroll
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    values = make_pack<n>(
        [&](int i) { return combine(values[i], __shfl_xor_sync(all_lanes, values[i], distance)); });
  }
  if (blockDim.x == warp_size) return values;

  auto* by_warp = shared_memory<Pack<C, n>>();
  if (threadIdx.x % warp_size == 0) by_warp[threadIdx.x / warp_size] = values;
  __syncthreads();  // every warp has written
  values = by_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / warp_size; ++warp) {
    values = make_pack<n>([&](int i) { return combine(values[i], by_warp[warp][i]); });
  }
  __syncthreads();  // every warp has read, so the next call may write
  return values;
}

template <Fold kind, class C>
__device__ __forceinline__ C fold_across_row(C value) {
  return across_row(Pack<C, 1>{value}, Folder<kind, C>{})[0];
}

template <class C>
__device__ __forceinline__ C sum_across_row(C value) {
  return fold_across_row<Fold::sum>(value);
}

/// A thread's share of a row's sum. A pack is summed in C, and the packs in double, so the error
/// does not grow with the row. That is one wide addition for 16 bytes, which memory hides.
template <class C>
struct RowSum {
  LongSum<C> total = 0;

  /// Adds `term(i)` for each i below n.
  template <int n, class Term>
  __device__ __forceinline__ void add(const Term& term) {
    C sum = term(0);
#pragma unroll
    for (int i = 1; i < n; ++i) sum += term(i);
    total += sum;
  }

  __device__ __forceinline__ C of_thread() const { return static_cast<C>(total); }
  __device__ __forceinline__ C of_row() const { return sum_across_row(of_thread()); }
};

/// A row that starts at element `start` of arrays which are all `aligned` to 16 bytes, or not.
struct RowSpan {
  Index start;
  Index width;
  bool aligned;

  /// Calls `body(Lanes<k>, column)` on this thread's share: with k = n wherever a pack is aligned,
  /// and k = 1 at the row's ends. So an odd width, such as a vocabulary's, loses no speed.
  template <int n, class Body>
  __device__ __forceinline__ void for_each(const Body& body) const {
    const Index head = aligned ? least(width, (n - start % n) % n) : width;
    const Index packed = (width - head) / n * n;
#pragma unroll 2
    for (Index i = Index{threadIdx.x} * n; i < packed; i += Index{blockDim.x} * n) {
      body(Lanes<n>{}, head + i);
    }
#pragma unroll 1
    for (Index i = threadIdx.x; i < width - packed; i += blockDim.x) {
      body(Lanes<1>{}, i < head ? i : i + packed);
    }
  }
};

}  // namespace retape::detail::kernels
