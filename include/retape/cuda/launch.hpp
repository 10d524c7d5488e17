// Launches of kernels, users' included, and the choice of how many threads a kernel gets.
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

namespace retape {

namespace cuda {

/// The grid of a launch, the shape of its blocks, and their dynamic shared memory.
struct Geometry {
  Index blocks;   ///< along x
  Index threads;  ///< along x
  Index threads_y = 1;
  std::size_t shared_bytes = 0;
  Index blocks_y = 1;
};

/// A grid with at least `count` threads along x, in blocks of at most 256.
inline Geometry thread_per_index(Index count) {
  using detail::kernels::block_size, detail::kernels::warp_size;
  const Index threads =
      std::clamp<Index>(detail::round_up(count, warp_size), warp_size, block_size);
  return {detail::ceil_div(count, threads), threads};
}

/// The number of streaming multiprocessors of this process's GPU.
inline Index multiprocessor_count() {
  return detail::gpu::runtime().properties.multiProcessorCount;
}

}  // namespace cuda

namespace detail::gpu {

inline cudaLaunchConfig_t configure(std::string_view name, const cuda::Geometry& geometry) {
  constexpr Index most = std::numeric_limits<std::int32_t>::max();
  require(geometry.blocks <= most, name, "it would need ", geometry.blocks,
          " blocks, and a launch has at most 2^31 - 1");
  // CUDA refuses sizes beyond its own limits, but could not see one that was cut to 32 bits.
  for (const Index size :
       {geometry.blocks, geometry.blocks_y, geometry.threads, geometry.threads_y}) {
    require(size > 0 && size <= most, name, "a launch cannot have ", size,
            " blocks or threads along an axis");
  }
  cudaLaunchConfig_t config{};
  config.gridDim = {static_cast<unsigned>(geometry.blocks),
                    static_cast<unsigned>(geometry.blocks_y)};
  config.blockDim = {static_cast<unsigned>(geometry.threads),
                     static_cast<unsigned>(geometry.threads_y)};
  config.dynamicSmemBytes = geometry.shared_bytes;
  config.stream = cuda::stream();
  return config;
}

}  // namespace detail::gpu

namespace cuda {

/// Queues a kernel in `stream()`, and throws an error that starts with `name` if CUDA refuses it.
/// An empty grid launches nothing, and neither does a budget's rehearsal.
template <class... Parameters>
void launch(std::string_view name, void (*kernel)(Parameters...), const Geometry& geometry,
            const std::type_identity_t<Parameters>&... arguments) {
  if (geometry.blocks == 0 || geometry.blocks_y == 0 || detail::rehearsing()) return;
  const cudaLaunchConfig_t config = detail::gpu::configure(name, geometry);
  check(cudaLaunchKernelEx(&config, kernel, arguments...), name);
}

/// Calls `task(index)` on the GPU for each index below `count`. The task is a trivially copyable
/// functor with a const `__device__` call operator.
template <class Task>
  requires std::is_trivially_copyable_v<Task>
void launch_each(std::string_view name, Index count, const Task& task) {
  launch(name, detail::kernels::each_index<Task>, thread_per_index(count), task, count);
}

}  // namespace cuda

namespace detail::gpu {

using cuda::Geometry;
using cuda::launch;
using cuda::launch_each;
using kernels::block_size;
using kernels::lanes;
using kernels::warp_size;

/// Gives each row so many threads that each has about `packs_each` of its `packs`.
inline Geometry threads_per_row(Index rows, Index packs, Index packs_each = 4) {
  const Index threads = std::clamp<Index>(round_up(ceil_div(packs, packs_each), warp_size),
                                          warp_size, kernels::max_row_threads);
  if (threads > warp_size) return {rows, threads, 1, kernels::row_shared_bytes};
  const Index together = std::clamp<Index>(rows, 1, 4);
  return {ceil_div(rows, together), warp_size, together};
}

inline Geometry warp_per_row(Index rows) { return threads_per_row(rows, 1); }

/// How many of a kernel's blocks the GPU runs at once.
template <class Kernel>
Index resident_blocks(Kernel* kernel, const Geometry& geometry) {
  const Index all = cuda::multiprocessor_count();
  int each = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
            &each, reinterpret_cast<const void*>(kernel),
            static_cast<int>(geometry.threads * geometry.threads_y), geometry.shared_bytes),
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor");
  return std::max(each, 1) * all;
}

/// Whether all pointers are aligned to 16 bytes. Null counts as aligned.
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

}  // namespace detail::gpu
}  // namespace retape
