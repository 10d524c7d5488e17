// Copies from the GPU that the host reads later, when it has queued more work.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>

#include "retape/core/download.hpp"
#include "retape/cuda/block_pool.hpp"
#include "retape/cuda/index_faults.hpp"

namespace retape::detail::gpu {

inline Download start_download(const void* device, std::size_t bytes) {
  // A download that nobody reads gives up its block while the copy is still queued. Only a later
  // copy in the same stream may write to it then, so these blocks have a pool of their own.
  static BlockPool& blocks = BlockPool::make_pinned();
  const std::shared_ptr<void> block = blocks.take(sizeof(kernels::IndexFault) + bytes);
  auto* const fault = static_cast<kernels::IndexFault*>(block.get());
  copy_async(fault + 1, device, bytes, cudaMemcpyDeviceToHost, cuda::stream());
  const bool may_be_faulty = IndexFaults::instance().copy_record(fault);
  const auto arrived = std::make_shared<const Event>();
  arrived->record(cuda::stream());
  return [block, fault, bytes, may_be_faulty, arrived](void* host) {
    arrived->synchronize();
    if (may_be_faulty && fault->check != 0) IndexFaults::instance().throw_for(*fault);
    if (bytes > 0) std::memcpy(host, fault + 1, bytes);
  };
}

}  // namespace retape::detail::gpu
