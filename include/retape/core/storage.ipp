#pragma once

#include "retape/core/storage.hpp"
#include "retape/core/task_thread.hpp"

namespace retape::detail {

RETAPE_INLINE Storage::~Storage() {
  if (claim_.kind == MemoryKind::activation) RiseMeter::freed(claim_.bytes);
  allocator_->free(data_, claim_);
}

RETAPE_INLINE bool Storage::counts_against_thread(const CachingAllocator& device) const {
  return allocator_ == &device && claim_.kind == MemoryKind::activation &&
         claim_.thread == this_thread();
}

RETAPE_INLINE void Storage::count_as(MemoryKind kind) {
  if (kind == claim_.kind) return;
  allocator_->recount(claim_, kind);
  claim_.kind = kind;
}

RETAPE_INLINE CachingAllocator& Storage::source_for(CachingAllocator& allocator) {
  if (!rehearsing()) return allocator;
  return &allocator == rehearsal->device ? *rehearsal->counted : *rehearsal->uncounted;
}

RETAPE_INLINE void* Storage::obtain() const {
  refuse_inside_task("allocate a tensor or Scratch",
                     "allocate before the loop, or use parallel_for_with_scratch");
  AllocationGuard* const guard = rehearsing() ? nullptr : allocation_guard;
  const bool activation = claim_.kind == MemoryKind::activation;
  if (guard != nullptr) {
    RiseMeter::unseen([&] { guard->admit(*allocator_, activation ? claim_.bytes : 0); });
  }
  void* block = allocator_->allocate(claim_, guard != nullptr ? guard->limit() : no_limit);
  if (activation) RiseMeter::allocated(claim_.bytes);
  return block;
}

}  // namespace retape::detail
