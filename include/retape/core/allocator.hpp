// The caching allocator of a device, and the statistics that it keeps.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "retape/core/allocation_hooks.hpp"
#include "retape/core/arena.hpp"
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

/// A `saved` block is an activation that may be offloaded, and so counts against no budget.
enum class MemoryKind : std::uint8_t { activation, parameter, gradient, optimizer, saved };

class Pager;

inline constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

/// Returns a number for the calling thread. Unlike a std::thread::id, it is never reused.
std::uint64_t this_thread();

/// Says how a block counts in the statistics and against a budget.
struct MemoryClaim {
  std::size_t bytes;
  MemoryKind kind;
  std::uint64_t thread;  ///< the thread that allocated the block
  /// False for a block whose size no later request is likely to have, so that it is freed for good.
  bool worth_caching = true;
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
    /// The second try, after the cache has been emptied. The default is `allocate` again.
    void* (*allocate_at_last)(std::size_t bytes) = nullptr;
    /// With these, large activations are cut from an arena. Size classes alone would keep a set of
    /// blocks for each number of tokens that a batch has had. A budget bounds those by itself.
    void* (*map)(std::size_t bytes) = nullptr;
    void (*unmap)(void* pages, std::size_t bytes) = nullptr;
    std::size_t page_bytes = 1;  ///< any whole pages of a mapping can be unmapped
    bool is_host = false;
  };

  explicit CachingAllocator(System system) : system_(system) {}

  /// Whether the blocks are the process's own memory, rather than a device's.
  bool is_host() const { return system_.is_host; }

  /// With a `budget` for the thread's activations, the cache gives way to it.
  void* allocate(const MemoryClaim& claim, std::size_t budget);

  void free(void* block, const MemoryClaim& claim);

  void recount(const MemoryClaim& claim, MemoryKind kind);

  /// The activations that the calling thread has allocated, and that still live.
  std::size_t thread_bytes() const;

  /// Gives up the cached blocks for which a new budget has no room.
  void begin_budget(std::size_t budget);

  /// Keeps the blocks in use and the cache together within `bytes`, as far as the blocks allow. All
  /// large blocks then come from the arena, so that one kind can take over the memory of another.
  void set_bound(std::size_t bytes);

  /// The bytes of the blocks in use, with their rounding.
  std::size_t in_use() const;

  /// Whether such a block could be had within the bound, without trading cached memory for new.
  bool has_room_for(std::size_t bytes) const;

  MemoryStats stats() const;

  void reset_peak();

  void empty_cache();

  std::shared_ptr<Pager> pager;  ///< null until `Pager::of` makes it

 private:
  struct SizeClass {
    std::vector<void*> blocks;
    /// Whether the last user was of another kind than activations, and the time of that use.
    std::pair<bool, std::uint64_t> last_use;
  };

  struct Account {
    std::uint64_t thread;
    std::size_t activation_bytes;
  };

  /// Eight classes per doubling, so at most an eighth of a large block is waste.
  std::size_t size_class(std::size_t bytes) const;

  std::size_t& count(MemoryKind kind);

  void add_to_stats(const MemoryClaim& claim);

  void remove_from_stats(const MemoryClaim& claim);

  std::size_t own_activations() const;

  void* take_cached(std::size_t size);

  bool is_bounded() const { return bound_ != no_limit; }

  std::size_t whole_pages(std::size_t bytes) const {
    return (bytes + system_.page_bytes - 1) / system_.page_bytes * system_.page_bytes;
  }

  /// The size that the block would have in the arena, or 0 if it is not for the arena.
  std::size_t size_in_arena(const MemoryClaim& claim, std::size_t budget) const;

  /// Returns null if the system has no more memory to map.
  void* take_from_arena(std::size_t size);

  std::size_t cached_bytes() const { return in_classes_ + arena_.free_bytes(); }

  /// Changing shapes would otherwise leave blocks of every size behind.
  void bound_cache(std::size_t coming);

  void* take_from_system(std::size_t size);

  [[noreturn, gnu::cold]] void refuse(std::size_t size) const;

  /// Blocks in use and cached may together have what the other kinds and threads need, and the
  /// budget with a quarter on top: sizes are rounded, and their mix changes within a step.
  void fit_cache(std::size_t budget, std::size_t coming);

  void trim();

  /// The arena's gaps go first. Then come activations' sizes, and of those the ones that
  /// have been idle longest.
  void shrink_cache(std::size_t limit);

  System system_;
  mutable std::mutex mutex_;
  std::map<std::size_t, SizeClass> cache_;
  std::size_t in_classes_ = 0;  // the bytes of the blocks in `cache_`
  Arena arena_;
  std::size_t bound_ = no_limit;
  std::uint64_t clock_ = 0;
  std::size_t untrimmed_ = 0;
  std::vector<Account> accounts_;
  std::size_t persistent_ = 0;  // blocks in use that are not activations
  std::size_t peak_persistent_ = 0;
  std::size_t in_use_ = 0;
  std::size_t peak_in_use_ = 0;
  MemoryStats stats_;
};

}  // namespace detail

/// Returns the statistics of a device, over all threads.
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

#ifndef RETAPE_COMPILED
#include "retape/core/allocator.ipp"
#endif
