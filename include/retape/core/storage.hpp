// A block of device memory. Allocating one is where a memory budget steps in.
#pragma once

#include <cstddef>

#include "retape/core/allocation_hooks.hpp"
#include "retape/core/allocator.hpp"

namespace retape::detail {

/// New activations and scratch of this thread count as this kind. An optimizer's step changes it.
inline thread_local MemoryKind temporary_kind = MemoryKind::activation;

/// Owns one block of a device's memory, aligned to at least 64 bytes.
class Storage {
 public:
  Storage(CachingAllocator& allocator, std::size_t bytes, MemoryKind kind = MemoryKind::activation)
      : allocator_(&source_for(allocator)),
        claim_{bytes, kind == MemoryKind::activation ? temporary_kind : kind, this_thread()},
        data_(obtain()) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  void* data() const { return data_; }
  std::size_t bytes() const { return claim_.bytes; }

  /// Whether this block is among the activations that the calling thread has on that device.
  bool counts_against_thread(const CachingAllocator& device) const;

  void count_as(MemoryKind kind);

  /// Makes the block go back to the system when it is freed, and not into the allocator's cache.
  void bypass_cache() { claim_.worth_caching = false; }

 private:
  static CachingAllocator& source_for(CachingAllocator& allocator);

  void* obtain() const;

  CachingAllocator* allocator_;
  MemoryClaim claim_;
  void* data_;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/core/storage.ipp"
#endif
