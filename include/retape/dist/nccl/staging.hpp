// NCCL moves only device memory, so a host region travels through a copy there.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstring>
#include <memory>

#include "retape/cuda/block_pool.hpp"

namespace retape::detail {

/// The pinned copy and the device copy of a host region. Their blocks belong to no stream, whereas
/// blocks of `device_allocator()` would have to wait for the compute stream. The object must live
/// until its copies have ended.
class StagedBytes {
 public:
  StagedBytes(void* host, std::size_t bytes) : host_(host), bytes_(bytes) {
    static gpu::BlockPool& pinned_blocks = gpu::BlockPool::make_pinned();
    static gpu::BlockPool& device_blocks = gpu::BlockPool::make_on_device();
    pinned_ = pinned_blocks.take(bytes);
    device_ = device_blocks.take(bytes);
  }

  void* on_device() const { return device_.get(); }

  void start_upload(cudaStream_t stream) const {
    std::memcpy(pinned_.get(), host_, bytes_);
    gpu::copy_async(device_.get(), pinned_.get(), bytes_, cudaMemcpyHostToDevice, stream);
  }

  void start_download(cudaStream_t stream) const {
    gpu::copy_async(pinned_.get(), device_.get(), bytes_, cudaMemcpyDeviceToHost, stream);
  }

  /// Copies the result back into the host region. The download must have ended.
  void deliver() const { std::memcpy(host_, pinned_.get(), bytes_); }

 private:
  void* host_;
  std::size_t bytes_;
  std::shared_ptr<void> pinned_;
  std::shared_ptr<void> device_;
};

}  // namespace retape::detail
