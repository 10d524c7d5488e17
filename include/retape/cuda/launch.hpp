// How many threads a kernel gets, and its launch.
#pragma once

#ifdef __NVCC__
// nvcc only warns when a kernel calls a host function, such as a functor's without
// RETAPE_HOST_DEVICE, and then leaves the call out.
#pragma nv_diag_error 20011, 20013, 20014, 20015
#endif

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#include "retape/core/allocation_hooks.hpp"
#include "retape/cuda/runtime.hpp"
#include "retape/kernels/row.cuh"

namespace retape::detail::gpu {

using kernels::block_size;
using kernels::lanes;
using kernels::warp_size;

struct Geometry {
  Index blocks;
  Index threads;   ///< along x
  Index rows = 1;  ///< threads along y
  std::size_t shared_bytes = 0;
  Index pieces = 1;  ///< blocks along y
};

inline Geometry thread_each(Index count) {
  const Index threads = std::clamp<Index>(round_up(count, warp_size), warp_size, block_size);
  return {ceil_div(count, threads), threads};
}

/// Enough threads per row that each has about `packs_each` of its `packs`.
inline Geometry threads_per_row(Index rows, Index packs, Index packs_each = 4) {
  const Index threads = std::clamp<Index>(round_up(ceil_div(packs, packs_each), warp_size),
                                          warp_size, kernels::max_row_threads);
  if (threads > warp_size) return {rows, threads, 1, kernels::row_shared_bytes};
  const Index together = std::clamp<Index>(rows, 1, 4);
  return {ceil_div(rows, together), warp_size, together};
}

inline Geometry warp_per_row(Index rows) { return threads_per_row(rows, 1); }

inline Index multiprocessors() { return runtime().properties.multiProcessorCount; }

/// How many of a kernel's blocks the GPU runs at once.
template <class Kernel>
Index resident_blocks(Kernel* kernel, const Geometry& geometry) {
  const Index all = multiprocessors();
  int each = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
            &each, reinterpret_cast<const void*>(kernel),
            static_cast<int>(geometry.threads * geometry.rows), geometry.shared_bytes),
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor");
  return std::max(each, 1) * all;
}

/// Null counts as aligned.
template <class... T>
bool aligned(const T*... pointers) {
  return ((reinterpret_cast<std::uintptr_t>(pointers) % 16 == 0) && ...);
}

/// Calls `use.operator()<n>()`, with n the lanes of T if whole packs `fit`, and otherwise 1.
template <class T, class Use>
void with_lanes(bool fit, const Use& use) {
  if (fit) return use.template operator()<lanes<T>>();
  use.template operator()<1>();
}

inline cudaLaunchConfig_t configure(std::string_view name, const Geometry& geometry) {
  require(geometry.blocks <= std::numeric_limits<std::int32_t>::max(), name, "it would need ",
          geometry.blocks, " blocks, and a launch has at most 2^31 - 1");
  cudaLaunchConfig_t config{};
  config.gridDim = {static_cast<unsigned>(geometry.blocks), static_cast<unsigned>(geometry.pieces)};
  config.blockDim = {static_cast<unsigned>(geometry.threads), static_cast<unsigned>(geometry.rows)};
  config.dynamicSmemBytes = geometry.shared_bytes;
  config.stream = cuda::stream();
  return config;
}

/// An empty grid is no work, and neither is a rehearsal.
template <class... Parameters>
void launch(std::string_view name, void (*kernel)(Parameters...), const Geometry& geometry,
            const std::type_identity_t<Parameters>&... arguments) {
  if (geometry.blocks == 0 || rehearsing()) return;
  const cudaLaunchConfig_t config = configure(name, geometry);
  check(cudaLaunchKernelEx(&config, kernel, arguments...), name);
}

/// Calls `task(index)` on the GPU for each index below `count`.
template <class Task>
void launch_each(std::string_view name, Index count, const Task& task) {
  launch(name, kernels::each_index<Task>, thread_each(count), task, count);
}

}  // namespace retape::detail::gpu
