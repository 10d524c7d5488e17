#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/core/allocation_hooks.hpp"
#include "retape/core/bytes.hpp"
#include "retape/core/device.hpp"
#include "retape/core/error.hpp"

namespace retape {

/// Bytes in use on one device, by kind.
struct MemoryStats {
  std::size_t activation_bytes = 0;  ///< every tensor and workspace of no other kind
  std::size_t parameter_bytes = 0;   ///< parameters, their fp32 masters, and buffers
  std::size_t gradient_bytes = 0;    ///< the gradients of leaves
  std::size_t optimizer_bytes = 0;
  std::size_t peak_activation_bytes = 0;  ///< since reset_peak_memory_stats()
  std::size_t cached_bytes = 0;           ///< freed, and kept for reuse
  std::size_t system_allocations = 0;     ///< how many requests the cache could not serve
};

namespace detail {

enum class MemoryKind : std::uint8_t { activation, parameter, gradient, optimizer };

inline constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

/// Unlike a std::thread::id, it is never given to a later thread.
inline std::uint64_t this_thread() {
  static std::atomic<std::uint64_t> threads{0};
  thread_local const std::uint64_t number = ++threads;
  return number;
}

/// What a block is counted as.
struct MemoryClaim {
  std::size_t bytes;
  MemoryKind kind;
  std::uint64_t thread;  ///< that allocated it
};

// AddressSanitizer cannot see a use after free inside a cache.
#if defined(__SANITIZE_ADDRESS__)
inline constexpr bool cache_blocks = false;
#else
inline constexpr bool cache_blocks = true;
#endif

/// Keeps freed blocks by size class, so that a steady training step asks the system for nothing.
class CachingAllocator {
 public:
  struct System {
    void* (*allocate)(std::size_t bytes);  ///< null when out of memory
    void (*free)(void* block);
    bool cache = true;
    /// Makes the system hand back the pages of what was freed, if `free` does not.
    void (*trim)() = nullptr;
  };

  explicit CachingAllocator(System system) : system_(system) {}

  /// With a `budget` for the thread's activations, the cache gives way to it.
  void* allocate(const MemoryClaim& claim, std::size_t budget) {
    const std::size_t size = size_class(claim.bytes);
    const std::scoped_lock lock(mutex_);
    void* block = take_cached(size);
    if (block == nullptr) {
      fit_cache(budget, claim.kind == MemoryKind::activation ? size : 0);
      block = take_from_system(size);
      if (untrimmed_ > budget / 8) trim();  // only now, since the block may have reused some
    }
    in_use_ += size;
    peak_in_use_ = std::max(peak_in_use_, in_use_);
    enter(claim);
    stats_.peak_activation_bytes = std::max(stats_.peak_activation_bytes, stats_.activation_bytes);
    return block;
  }

  void free(void* block, const MemoryClaim& claim) {
    const std::size_t size = size_class(claim.bytes);
    const std::scoped_lock lock(mutex_);
    in_use_ -= size;
    strike(claim);
    if (!system_.cache) return system_.free(block);
    SizeClass& cached = cache_[size];
    cached.blocks.push_back(block);
    cached.last_use = {claim.kind != MemoryKind::activation, ++clock_};
    stats_.cached_bytes += size;
  }

  void recount(const MemoryClaim& claim, MemoryKind kind) {
    const std::scoped_lock lock(mutex_);
    strike(claim);
    enter({claim.bytes, kind, claim.thread});
  }

  /// The activations that the calling thread has allocated, and that still live.
  std::size_t thread_bytes() const {
    const std::scoped_lock lock(mutex_);
    return own_activations();
  }

  /// Gives up the cached blocks for which a new budget has no room.
  void begin_budget(std::size_t budget) {
    const std::scoped_lock lock(mutex_);
    peak_lasting_ = lasting_;
    fit_cache(budget, 0);
    if (untrimmed_ > budget / 8) trim();
  }

  MemoryStats stats() const {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

  void reset_peak() {
    const std::scoped_lock lock(mutex_);
    stats_.peak_activation_bytes = stats_.activation_bytes;
  }

  void empty_cache() {
    const std::scoped_lock lock(mutex_);
    shrink_cache(0);
    trim();
  }

 private:
  struct SizeClass {
    std::vector<void*> blocks;
    std::pair<bool, std::uint64_t>
        last_use;  ///< whether by another kind than activations, and when
  };

  struct Account {
    std::uint64_t thread;
    std::size_t activation_bytes;
  };

  /// Eight classes per doubling, so at most an eighth of a large block is waste.
  std::size_t size_class(std::size_t bytes) const {
    if (!system_.cache) return std::max<std::size_t>(bytes, 1);  // a sanitizer sees the true end
    const std::size_t step = std::max<std::size_t>(64, std::bit_floor(bytes) / 8);
    return std::max(step, (bytes + step - 1) / step * step);
  }

  std::size_t& count(MemoryKind kind) {
    if (kind == MemoryKind::parameter) return stats_.parameter_bytes;
    if (kind == MemoryKind::gradient) return stats_.gradient_bytes;
    if (kind == MemoryKind::optimizer) return stats_.optimizer_bytes;
    return stats_.activation_bytes;
  }

  void enter(const MemoryClaim& claim) {
    count(claim.kind) += claim.bytes;
    if (claim.kind != MemoryKind::activation) {
      lasting_ += size_class(claim.bytes);
      peak_lasting_ = std::max(peak_lasting_, lasting_);
    } else if (const auto account = std::ranges::find(accounts_, claim.thread, &Account::thread);
               account != accounts_.end()) {
      account->activation_bytes += claim.bytes;
    } else if (claim.bytes > 0) {
      accounts_.push_back({claim.thread, claim.bytes});
    }
  }

  void strike(const MemoryClaim& claim) {
    count(claim.kind) -= claim.bytes;
    if (claim.kind != MemoryKind::activation) {
      lasting_ -= size_class(claim.bytes);
    } else if (claim.bytes > 0) {
      const auto account = std::ranges::find(accounts_, claim.thread, &Account::thread);
      account->activation_bytes -= claim.bytes;
      if (account->activation_bytes == 0) accounts_.erase(account);
    }
  }

  std::size_t own_activations() const {
    const auto account = std::ranges::find(accounts_, this_thread(), &Account::thread);
    return account != accounts_.end() ? account->activation_bytes : 0;
  }

  void* take_cached(std::size_t size) {
    const auto found = cache_.find(size);
    if (found == cache_.end() || found->second.blocks.empty()) return nullptr;
    void* block = found->second.blocks.back();
    found->second.blocks.pop_back();
    stats_.cached_bytes -= size;
    return block;
  }

  void* take_from_system(std::size_t size) {
    // Changing shapes would otherwise leave a full set of blocks behind in every class.
    shrink_cache(2 * peak_in_use_ + (std::size_t{64} << 20U));
    ++stats_.system_allocations;
    void* block = system_.allocate(size);
    if (block == nullptr) {
      shrink_cache(0);
      block = system_.allocate(size);
    }
    if (block == nullptr) refuse(size);
    return block;
  }

  [[noreturn, gnu::cold]] void refuse(std::size_t size) const {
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

  /// Blocks in use and cached may together have what the other kinds and threads need, and the
  /// budget with a quarter on top: sizes are rounded, and their mix changes within a step.
  void fit_cache(std::size_t budget, std::size_t coming) {
    if (budget > no_limit / 4) return;
    const std::size_t activations = budget + stats_.activation_bytes - own_activations();
    const std::size_t room = peak_lasting_ + activations + activations / 4;
    shrink_cache(room - std::min(room, in_use_ + coming));
  }

  void trim() {
    if (system_.trim != nullptr) system_.trim();
    untrimmed_ = 0;
  }

  /// Activations' sizes go first, and of those the ones that have been idle longest.
  void shrink_cache(std::size_t limit) {
    while (stats_.cached_bytes > limit) {
      const auto idlest = std::ranges::min_element(
          cache_, {}, [](const auto& size_class) { return size_class.second.last_use; });
      std::vector<void*>& blocks = idlest->second.blocks;
      for (; !blocks.empty() && stats_.cached_bytes > limit; blocks.pop_back()) {
        system_.free(blocks.back());
        stats_.cached_bytes -= idlest->first;
        untrimmed_ += idlest->first;
      }
      if (blocks.empty()) cache_.erase(idlest);
    }
  }

  System system_;
  mutable std::mutex mutex_;
  std::map<std::size_t, SizeClass> cache_;
  std::uint64_t clock_ = 0;
  std::size_t untrimmed_ = 0;
  std::vector<Account> accounts_;
  std::size_t lasting_ = 0;  // blocks in use that are not activations
  std::size_t peak_lasting_ = 0;
  std::size_t in_use_ = 0;
  std::size_t peak_in_use_ = 0;
  MemoryStats stats_;
};

}  // namespace detail

/// Of all threads together.
template <DeviceTag Device = Cpu>
MemoryStats memory_stats() {
  return detail::StorageBackend<Device>::allocator().stats();
}

/// Starts `peak_activation_bytes` anew from what is in use.
template <DeviceTag Device = Cpu>
void reset_peak_memory_stats() {
  detail::StorageBackend<Device>::allocator().reset_peak();
}

/// Gives the cached blocks back to the system.
template <DeviceTag Device = Cpu>
void empty_cache() {
  detail::StorageBackend<Device>::allocator().empty_cache();
}

}  // namespace retape
