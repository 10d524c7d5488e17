// NCCL moves only device memory, so a host region travels through a copy there.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstring>

#include "retape/core/storage.hpp"
#include "retape/cuda/stream.hpp"

namespace retape::detail {

/// The pinned copy and the device copy of a host region. Their blocks belong to no stream, whereas
/// blocks of `device_allocator()` would have to wait for the compute stream. The object must live
/// until its copies have ended.
class StagedBytes {
 public:
  StagedBytes(void* host, std::size_t bytes)
      : host_(host), pinned_(pinned_blocks(), bytes), device_(device_blocks(), bytes) {}

  void* on_device() const { return device_.data(); }

  void start_upload(cudaStream_t stream) const {
    std::memcpy(pinned_.data(), host_, bytes());
    gpu::copy_async(device_.data(), pinned_.data(), bytes(), cudaMemcpyHostToDevice, stream);
  }

  void start_download(cudaStream_t stream) const {
    gpu::copy_async(pinned_.data(), device_.data(), bytes(), cudaMemcpyDeviceToHost, stream);
  }

  /// Copies the result back into the host region. The download must have ended.
  void deliver() const { std::memcpy(host_, pinned_.data(), bytes()); }

 private:
  using Allocate = cudaError_t (*)(void**, std::size_t);

  static void* allocate(Allocate function, std::size_t bytes) {
    void* block = nullptr;
    gpu::check(function(&block, bytes), "the staging of a collective");
    return block;
  }

  // Both allocators keep their blocks, because freeing one waits for the whole GPU.
  static CachingAllocator& pinned_blocks() {
    static auto* const instance = new CachingAllocator(
        {.allocate = [](std::size_t bytes) { return allocate(&cudaMallocHost, bytes); },
         .free = [](void* block) { gpu::check(cudaFreeHost(block), "cudaFreeHost"); }});
    return *instance;
  }

  static CachingAllocator& device_blocks() {
    static auto* const instance = new CachingAllocator(
        {.allocate = [](std::size_t bytes) { return allocate(&cudaMalloc, bytes); },
         .free = [](void* block) { gpu::check(cudaFree(block), "cudaFree"); }});
    return *instance;
  }

  std::size_t bytes() const { return pinned_.bytes(); }

  void* host_;
  Storage pinned_;
  Storage device_;
};

}  // namespace retape::detail
