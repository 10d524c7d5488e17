#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/allocator.hpp"

namespace retape::detail {

RETAPE_INLINE std::uint64_t this_thread() {
  static std::atomic<std::uint64_t> threads{0};
  thread_local const std::uint64_t number = ++threads;
  return number;
}

RETAPE_INLINE void* CachingAllocator::allocate(const MemoryClaim& claim, std::size_t budget) {
  const std::scoped_lock lock(mutex_);
  std::size_t size = size_in_arena(claim, budget);
  void* block = size > 0 ? take_from_arena(size) : nullptr;
  if (block == nullptr) block = take_cached(size = size_class(claim.bytes));
  if (block == nullptr) {
    fit_cache(budget, claim.kind == MemoryKind::activation ? size : 0);
    block = take_from_system(size);
    if (untrimmed_ > budget / 8) trim();  // only now, since the block may have reused some
  }
  in_use_ += size;
  peak_in_use_ = std::max(peak_in_use_, in_use_);
  add_to_stats(claim);
  stats_.peak_activation_bytes = std::max(stats_.peak_activation_bytes, stats_.activation_bytes);
  return block;
}

RETAPE_INLINE void CachingAllocator::free(void* block, const MemoryClaim& claim) {
  const std::size_t size = size_class(claim.bytes);
  const std::scoped_lock lock(mutex_);
  const std::size_t in_arena = arena_.give_back(block);
  in_use_ -= in_arena > 0 ? in_arena : size;
  remove_from_stats(claim);
  if (in_arena > 0) return;
  if (is_bounded() && size_in_arena(claim, no_limit) > 0) {  // it is from before the bound
    system_.free(block);
    untrimmed_ += size;
    return;
  }
  if (!claim.worth_caching) {  // nor should it raise the cache's limits
    peak_in_use_ = std::max(in_use_, peak_in_use_ - size);
    peak_persistent_ = std::max(persistent_, peak_persistent_ - std::min(peak_persistent_, size));
    untrimmed_ += size;
  }
  if (!system_.cache || !claim.worth_caching) return system_.free(block);
  SizeClass& cached = cache_[size];
  cached.blocks.push_back(block);
  cached.last_use = {claim.kind != MemoryKind::activation, ++clock_};
  in_classes_ += size;
}

RETAPE_INLINE void CachingAllocator::recount(const MemoryClaim& claim, MemoryKind kind) {
  const std::scoped_lock lock(mutex_);
  remove_from_stats(claim);
  add_to_stats({claim.bytes, kind, claim.thread});
}

RETAPE_INLINE std::size_t CachingAllocator::thread_bytes() const {
  const std::scoped_lock lock(mutex_);
  return own_activations();
}

RETAPE_INLINE void CachingAllocator::begin_budget(std::size_t budget) {
  const std::scoped_lock lock(mutex_);
  peak_persistent_ = persistent_;
  fit_cache(budget, 0);
  if (untrimmed_ > budget / 8) trim();
}

RETAPE_INLINE void CachingAllocator::set_bound(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (!is_bounded()) shrink_cache(0);
  bound_ = bytes;
  bound_cache(0);
}

RETAPE_INLINE std::size_t CachingAllocator::in_use() const {
  const std::scoped_lock lock(mutex_);
  return in_use_;
}

RETAPE_INLINE bool CachingAllocator::has_room_for(std::size_t bytes) const {
  const std::scoped_lock lock(mutex_);
  const std::size_t size = size_in_arena({bytes, MemoryKind::activation, 0}, no_limit);
  return size == 0 || arena_.has_gap(size) || in_use_ + cached_bytes() + size <= bound_;
}

RETAPE_INLINE MemoryStats CachingAllocator::stats() const {
  const std::scoped_lock lock(mutex_);
  MemoryStats stats = stats_;
  stats.cached_bytes = cached_bytes();
  return stats;
}

RETAPE_INLINE void CachingAllocator::reset_peak() {
  const std::scoped_lock lock(mutex_);
  stats_.peak_activation_bytes = stats_.activation_bytes;
}

RETAPE_INLINE void CachingAllocator::empty_cache() {
  const std::scoped_lock lock(mutex_);
  shrink_cache(0);
  trim();
}

RETAPE_INLINE std::size_t CachingAllocator::size_class(std::size_t bytes) const {
  if (!system_.cache) return std::max<std::size_t>(bytes, 1);  // a sanitizer sees the true end
  const std::size_t step = std::max<std::size_t>(64, std::bit_floor(bytes) / 8);
  return std::max(step, (bytes + step - 1) / step * step);
}

RETAPE_INLINE std::size_t& CachingAllocator::count(MemoryKind kind) {
  if (kind == MemoryKind::parameter) return stats_.parameter_bytes;
  if (kind == MemoryKind::gradient) return stats_.gradient_bytes;
  if (kind == MemoryKind::optimizer) return stats_.optimizer_bytes;
  return stats_.activation_bytes;
}

RETAPE_INLINE void CachingAllocator::add_to_stats(const MemoryClaim& claim) {
  count(claim.kind) += claim.bytes;
  if (claim.kind != MemoryKind::activation) {
    persistent_ += size_class(claim.bytes);
    peak_persistent_ = std::max(peak_persistent_, persistent_);
  } else if (const auto account = std::ranges::find(accounts_, claim.thread, &Account::thread);
             account != accounts_.end()) {
    account->activation_bytes += claim.bytes;
  } else if (claim.bytes > 0) {
    accounts_.push_back({claim.thread, claim.bytes});
  }
}

RETAPE_INLINE void CachingAllocator::remove_from_stats(const MemoryClaim& claim) {
  count(claim.kind) -= claim.bytes;
  if (claim.kind != MemoryKind::activation) {
    persistent_ -= size_class(claim.bytes);
  } else if (claim.bytes > 0) {
    const auto account = std::ranges::find(accounts_, claim.thread, &Account::thread);
    account->activation_bytes -= claim.bytes;
    if (account->activation_bytes == 0) accounts_.erase(account);
  }
}

RETAPE_INLINE std::size_t CachingAllocator::own_activations() const {
  const auto account = std::ranges::find(accounts_, this_thread(), &Account::thread);
  return account != accounts_.end() ? account->activation_bytes : 0;
}

RETAPE_INLINE void* CachingAllocator::take_cached(std::size_t size) {
  const auto found = cache_.find(size);
  if (found == cache_.end() || found->second.blocks.empty()) return nullptr;
  void* block = found->second.blocks.back();
  found->second.blocks.pop_back();
  in_classes_ -= size;
  return block;
}

RETAPE_INLINE std::size_t CachingAllocator::size_in_arena(const MemoryClaim& claim,
                                                          std::size_t budget) const {
  if (system_.map == nullptr || !system_.cache) return 0;
  if (is_bounded()) return claim.bytes >= (std::size_t{32} << 10U) ? whole_pages(claim.bytes) : 0;
  const std::size_t size = size_class(claim.bytes);
  const bool suits = size >= (std::size_t{256} << 10U) && claim.kind == MemoryKind::activation &&
                     budget > no_limit / 4;
  return suits ? whole_pages(size) : 0;
}

RETAPE_INLINE void CachingAllocator::bound_cache(std::size_t coming) {
  shrink_cache(std::min(2 * peak_in_use_ + (std::size_t{64} << 20U),
                        bound_ - std::min(bound_, in_use_ + coming)));
  if (is_bounded() && untrimmed_ > bound_ / 256) trim();
}

RETAPE_INLINE void* CachingAllocator::take_from_arena(std::size_t size) {
  if (void* block = arena_.take(size)) return block;
  bound_cache(size);
  // Pages cost nothing until they are touched, and larger mappings leave fewer unusable ends.
  const std::size_t room = bound_ - std::min(bound_, in_use_ + cached_bytes());
  const std::size_t ample = std::max(std::size_t{32} << 20U, stats_.activation_bytes / 4);
  const std::size_t bytes = whole_pages(std::max(size, std::min(ample, room)));
  void* pages = system_.map(bytes);
  if (pages == nullptr) return nullptr;
  ++stats_.system_allocations;
  arena_.add(pages, bytes);
  return arena_.take(size);
}

RETAPE_INLINE void* CachingAllocator::take_from_system(std::size_t size) {
  bound_cache(size);
  ++stats_.system_allocations;
  void* block = system_.allocate(size);
  if (block == nullptr) {
    shrink_cache(0);
    block =
        (system_.allocate_at_last != nullptr ? system_.allocate_at_last : system_.allocate)(size);
  }
  if (block == nullptr) refuse(size);
  return block;
}

RETAPE_INLINE void CachingAllocator::refuse(std::size_t size) const {
  const std::string_view op = AllocatingFor::op();
  const std::string need = join("out of memory: ", readable_bytes(size), " more is needed, with ",
                                readable_bytes(in_use_), " in use, of which ",
                                readable_bytes(stats_.activation_bytes), " is activations; ");
  // Only activations can be recomputed, and the budget must hold an op's input and its result.
  if (4 * size > stats_.activation_bytes) {
    fail(op.empty() ? "allocate" : op, need,
         "a MemoryBudget is unlikely to free that much, so use a smaller batch or model");
  }
  fail(op.empty() ? "allocate" : op, need, "try a MemoryBudget of ",
       readable_bytes(stats_.activation_bytes / 2), " (in a trainer, --memory-budget)");
}

RETAPE_INLINE void CachingAllocator::fit_cache(std::size_t budget, std::size_t coming) {
  if (budget > no_limit / 4) return;
  const std::size_t activations = budget + stats_.activation_bytes - own_activations();
  const std::size_t room = peak_persistent_ + activations + activations / 4;
  shrink_cache(room - std::min(room, in_use_ + coming));
}

RETAPE_INLINE void CachingAllocator::trim() {
  if (system_.trim != nullptr) system_.trim();
  untrimmed_ = 0;
}

RETAPE_INLINE void CachingAllocator::shrink_cache(std::size_t limit) {
  while (cached_bytes() > limit && arena_.free_bytes() > 0) {
    const auto [pages, bytes] = arena_.release(whole_pages(cached_bytes() - limit));
    system_.unmap(pages, bytes);
  }
  while (in_classes_ > limit) {
    const auto idlest = std::ranges::min_element(
        cache_, {}, [](const auto& size_class) { return size_class.second.last_use; });
    std::vector<void*>& blocks = idlest->second.blocks;
    for (; !blocks.empty() && in_classes_ > limit; blocks.pop_back()) {
      system_.free(blocks.back());
      in_classes_ -= idlest->first;
      untrimmed_ += idlest->first;
    }
    if (blocks.empty()) cache_.erase(idlest);
  }
}

}  // namespace retape::detail
