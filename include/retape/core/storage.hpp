// A block of device memory. Allocating one is where a memory budget steps in.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "retape/core/allocation_hooks.hpp"
#include "retape/core/allocator.hpp"

namespace retape::detail {

/// New activations and scratch of this thread count as this kind. An optimizer's step changes it.
inline thread_local MemoryKind temporary_kind = MemoryKind::activation;

struct Page;
class Place;

/// Owns one block of a device's memory, aligned to at least 64 bytes. A large block that is no
/// activation has a Page, and a MemoryLimit may move it away between its uses: see block_use.hpp.
class Storage {
 public:
  Storage(CachingAllocator& allocator, std::size_t bytes, MemoryKind kind = MemoryKind::activation);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  void* data() const { return page_ == nullptr ? data_ : touch(); }
  std::size_t bytes() const { return claim_.bytes; }

  /// Whether this block is among the activations that the calling thread has on that device.
  bool counts_against_thread(const CachingAllocator& device) const;

  void count_as(MemoryKind kind);

  Page* page() const { return page_; }

  /// Keeps the block in memory for good, unless an op is running. Call it before its address goes
  /// to a user.
  void expose() const;

  /// Says that the bytes no longer matter, so that they need not be stored or fetched.
  void discard() const;

  /// Applies `change` now or, if the block is away, when it next comes back.
  void change(std::function<void(void* block)> change) const;

  /// Names a place that has the block's present bytes. It lasts until `leave_origin`, which must
  /// come before any write.
  void set_origin(std::shared_ptr<Place> origin) const;
  void leave_origin() const;

  /// Makes the block go back to the system when it is freed, and not into the allocator's cache.
  void bypass_cache() { claim_.worth_caching = false; }

 private:
  friend Pager;

  static CachingAllocator& source_for(CachingAllocator& allocator);

  bool is_pageable() const;
  void* touch() const;

  CachingAllocator* allocator_;
  MemoryClaim claim_;
  void* data_ = nullptr;
  Page* page_ = nullptr;  // the pager owns it
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/core/storage.ipp"
#endif
