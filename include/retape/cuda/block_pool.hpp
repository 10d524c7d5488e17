// The blocks that transfers go through. They belong to no stream and to no budget. They are kept
// for reuse, because freeing one waits for the whole GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <memory>

#include "retape/core/allocator.hpp"
#include "retape/cuda/runtime.hpp"

namespace retape::detail::gpu {

/// A pool is never destroyed, since a block may outlive any other object.
class BlockPool {
 public:
  static BlockPool& make_pinned() {
    return *new BlockPool(
        {.allocate = &allocate<true>, .free = [](void* block) { cudaFreeHost(block); }});
  }

  static BlockPool& make_on_device() {
    return *new BlockPool(
        {.allocate = &allocate<false>, .free = [](void* block) { cudaFree(block); }});
  }

  /// The block returns to the pool with its last owner. It throws if there is no memory.
  std::shared_ptr<void> take(std::size_t bytes) {
    const MemoryClaim claim{std::max(bytes, smallest_block), MemoryKind::parameter, 0};
    return {blocks_.allocate(claim, no_limit),
            [this, claim](void* block) { blocks_.free(block, claim); }};
  }

 private:
  static constexpr std::size_t smallest_block = 16384;  ///< so that small transfers share a size

  explicit BlockPool(CachingAllocator::System system) : blocks_(system) {}

  template <bool pinned>
  static void* allocate(std::size_t bytes) {
    runtime();  // selects the device in this thread
    void* block = nullptr;
    check(pinned ? cudaMallocHost(&block, bytes) : cudaMalloc(&block, bytes),
          pinned ? "pinned memory for a transfer" : "GPU memory for a transfer");
    return block;
  }

  CachingAllocator blocks_;
};

}  // namespace retape::detail::gpu
