#pragma once

#include <cstdint>
#include <utility>

#include "retape/core/pager.hpp"
#include "retape/core/storage.hpp"
#include "retape/core/task_thread.hpp"

namespace retape::detail {

RETAPE_INLINE Storage::Storage(CachingAllocator& allocator, std::size_t bytes, MemoryKind kind)
    : allocator_(&source_for(allocator)),
      claim_{bytes, kind == MemoryKind::activation ? temporary_kind : kind, this_thread()} {
  refuse_inside_task("allocate a tensor or Scratch",
                     "allocate before the loop, or use parallel_for_with_scratch");
  AllocationGuard* const guard = rehearsing() ? nullptr : allocation_guard;
  const bool activation = claim_.kind == MemoryKind::activation;
  if (guard != nullptr) {
    RiseMeter::unseen([&] { guard->admit(*allocator_, activation ? bytes : 0); });
  }
  const bool is_limited = Pager::active != nullptr && &Pager::active->allocator() == allocator_;
  // Under a limit, weights get their memory when they are first touched, so any model can be built.
  if (!is_limited || claim_.kind != MemoryKind::parameter || !is_pageable()) {
    if (is_limited) RiseMeter::unseen([&] { Pager::active->make_room(bytes); });
    data_ =
        allocator_->allocate(claim_, guard != nullptr && !is_limited ? guard->limit() : no_limit);
  }
  if (activation) RiseMeter::allocated(bytes);
  if (is_pageable()) page_ = Pager::of(*allocator_).add(*this, true);
}

RETAPE_INLINE Storage::~Storage() {
  if (claim_.kind == MemoryKind::activation) RiseMeter::freed(claim_.bytes);
  if (page_ != nullptr) allocator_->pager->remove(*page_);
  if (data_ != nullptr) allocator_->free(data_, claim_);
}

RETAPE_INLINE bool Storage::counts_against_thread(const CachingAllocator& device) const {
  return allocator_ == &device && claim_.kind == MemoryKind::activation &&
         claim_.thread == this_thread();
}

RETAPE_INLINE void Storage::count_as(MemoryKind kind) {
  if (kind == claim_.kind) return;
  if (page_ != nullptr) touch();
  allocator_->recount(claim_, kind);
  claim_.kind = kind;
  if (page_ == nullptr && is_pageable()) page_ = Pager::of(*allocator_).add(*this, false);
  if (page_ != nullptr && !is_pageable()) allocator_->pager->remove(*std::exchange(page_, nullptr));
}

RETAPE_INLINE void Storage::expose() const {
  if (page_ != nullptr && block_use.depth == 0 && task_thread < 0) page_->exposed = true;
}

RETAPE_INLINE void Storage::discard() const {
  if (page_ != nullptr) allocator_->pager->discard(*page_);
}

RETAPE_INLINE void Storage::change(std::function<void(void* block)> change) const {
  page_ != nullptr ? allocator_->pager->change(*page_, std::move(change)) : change(data_);
}

RETAPE_INLINE void Storage::set_origin(std::shared_ptr<Place> origin) const {
  if (page_ != nullptr) allocator_->pager->set_origin(*page_, std::move(origin));
}

RETAPE_INLINE void Storage::leave_origin() const {
  if (page_ != nullptr && page_->origin) allocator_->pager->leave_origin(*page_);
}

RETAPE_INLINE CachingAllocator& Storage::source_for(CachingAllocator& allocator) {
  if (!rehearsing()) return allocator;
  return &allocator == rehearsal->device ? *rehearsal->counted : *rehearsal->uncounted;
}

RETAPE_INLINE bool Storage::is_pageable() const {
  return claim_.kind != MemoryKind::activation && claim_.bytes >= Pager::least_bytes &&
         !rehearsing();
}

RETAPE_INLINE void* Storage::touch() const {
  // A rehearsal reads no element, but would take a null pointer for an omitted input.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (rehearsing()) return reinterpret_cast<void*>(std::uintptr_t{1024});
  return allocator_->pager->touch(*page_);
}

}  // namespace retape::detail
