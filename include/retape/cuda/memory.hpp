// The GPU's allocator, and scratch memory on it.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <string_view>

#include "retape/core/scratch.hpp"
#include "retape/cuda/runtime.hpp"

namespace retape::detail::gpu {

inline void* allocate_in_stream(std::size_t bytes) {
  void* block = nullptr;
  const cudaError_t status = cudaMallocAsync(&block, bytes, cuda::stream());
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "cudaMallocAsync");
  return block;
}

/// cuDNN, NCCL and the loading of kernels allocate by themselves, and cannot ask the cache to give
/// way. So the cache is emptied before it would take the last of the GPU's memory.
inline void* allocate_with_headroom(std::size_t bytes) {
  cuda::stream();  // selects the device in this thread
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  const std::size_t headroom = std::min(total / 64, std::size_t{512} << 20U);
  return free >= headroom && free - headroom >= bytes ? allocate_in_stream(bytes) : nullptr;
}

/// Memory that was freed in the stream serves every size only after the stream has got that far.
inline void* allocate_after_waiting(std::size_t bytes) {
  check(cudaStreamSynchronize(cuda::stream()), "cudaStreamSynchronize");
  cudaMemPool_t pool = nullptr;
  check(cudaDeviceGetMemPool(&pool, runtime().device), "cudaDeviceGetMemPool");
  check(cudaMemPoolTrimTo(pool, 0), "cudaMemPoolTrimTo");
  return allocate_in_stream(bytes);
}

/// RETAPE_CUDA_CACHE=0 shows compute-sanitizer every tensor's own bounds and lifetime.
inline bool caching_wanted() {
  const char* setting = std::getenv("RETAPE_CUDA_CACHE");
  return setting != nullptr ? std::string_view(setting) != "0" : cache_blocks;
}

/// Blocks are aligned to 256 bytes, and valid in the order of `cuda::stream()`. CUDA's own pool
/// keeps its release threshold of 0, so what this cache gives up returns to the system at the next
/// synchronisation.
inline CachingAllocator& device_allocator() {
  static auto* const instance = new CachingAllocator(
      {.allocate = &allocate_with_headroom,
       // Destructors call it. What can make it fail also fails the next call that is checked.
       .free = [](void* block) { cudaFreeAsync(block, cuda::stream()); },
       .cache = caching_wanted(),
       .allocate_at_last = &allocate_after_waiting});
  return *instance;
}

template <class T>
using Scratch = retape::Scratch<T, Cuda>;

inline void clear(void* data, std::size_t bytes) {
  if (bytes == 0 || rehearsing()) return;
  check(cudaMemsetAsync(data, 0, bytes, cuda::stream()), "cudaMemsetAsync");
}

}  // namespace retape::detail::gpu

template <>
inline retape::detail::CachingAllocator& retape::detail::scratch_allocator<retape::Cuda>() {
  return gpu::device_allocator();
}
