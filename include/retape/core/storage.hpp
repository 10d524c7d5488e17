#pragma once

#include <cstddef>

#include "retape/core/allocation_hooks.hpp"
#include "retape/core/allocator.hpp"

namespace retape::detail {

/// Owns one block of a device's memory, aligned to at least 64 bytes.
class Storage {
 public:
  Storage(CachingAllocator& allocator, std::size_t bytes, MemoryKind kind = MemoryKind::activation)
      : allocator_(&source_for(allocator)), claim_{bytes, kind, this_thread()}, data_(obtain()) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (claim_.kind == MemoryKind::activation) RiseMeter::freed(claim_.bytes);
    allocator_->free(data_, claim_);
  }

  void* data() const { return data_; }
  std::size_t bytes() const { return claim_.bytes; }

  /// Whether it is among the activations that the calling thread has on that device.
  bool counts_against_thread(const CachingAllocator& device) const {
    return allocator_ == &device && claim_.kind == MemoryKind::activation &&
           claim_.thread == this_thread();
  }

  void count_as(MemoryKind kind) {
    if (kind == claim_.kind) return;
    allocator_->recount(claim_, kind);
    claim_.kind = kind;
  }

 private:
  static CachingAllocator& source_for(CachingAllocator& allocator) {
    if (!rehearsing()) return allocator;
    return &allocator == rehearsal->device ? *rehearsal->counted : *rehearsal->uncounted;
  }

  [[gnu::noinline]] void* obtain() const {
    AllocationGuard* const guard = rehearsing() ? nullptr : allocation_guard;
    const bool activation = claim_.kind == MemoryKind::activation;
    if (guard != nullptr) {
      RiseMeter::unseen([&] { guard->admit(*allocator_, activation ? claim_.bytes : 0); });
    }
    void* block = allocator_->allocate(claim_, guard != nullptr ? guard->limit() : no_limit);
    if (activation) RiseMeter::allocated(claim_.bytes);
    return block;
  }

  CachingAllocator* allocator_;
  MemoryClaim claim_;
  void* data_;
};

}  // namespace retape::detail
