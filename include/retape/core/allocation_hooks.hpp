// What a memory budget needs from its thread's allocations: a veto over each one, a mode in which
// they are only counted, and measurements. `Storage` is the caller.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string_view>
#include <utility>

namespace retape::detail {

class CachingAllocator;

/// `Storage` asks the guard of its thread before each allocation. The members are not virtual
/// functions for the reason that autograd/tape/budget_hooks.hpp gives.
struct AllocationGuard {
  std::function<std::size_t()> limit;
  /// Makes room for so many more bytes of activations, or throws.
  std::function<void(CachingAllocator& allocator, std::size_t bytes)> admit;
};

inline thread_local AllocationGuard* allocation_guard = nullptr;

/// During a rehearsal, code runs only to show what it allocates: new storage has no memory behind
/// it, and every kernel returns before it touches an element.
struct Rehearsal {
  const CachingAllocator* device;
  CachingAllocator* counted;    ///< replaces `device`
  CachingAllocator* uncounted;  ///< replaces every other allocator
};

inline thread_local const Rehearsal* rehearsal = nullptr;

inline bool rehearsing() { return rehearsal != nullptr; }

/// Names the op for which the thread allocates, for error messages. If ops nest, the outermost one
/// is named.
class [[nodiscard]] AllocatingFor {
 public:
  explicit AllocatingFor(std::string_view op) : outermost_(op_.empty()) {
    if (outermost_) op_ = op;
  }
  AllocatingFor(const AllocatingFor&) = delete;
  AllocatingFor& operator=(const AllocatingFor&) = delete;
  ~AllocatingFor() {
    if (outermost_) op_ = {};
  }

  static std::string_view op() { return op_; }

 private:
  static inline thread_local std::string_view op_;
  bool outermost_;
};

/// Measures how far the thread's activation bytes rise above their level at its construction, on
/// all devices together.
class RiseMeter {
 public:
  RiseMeter() : start_(level_), outer_high_(std::exchange(high_, level_)) {}
  RiseMeter(const RiseMeter&) = delete;
  RiseMeter& operator=(const RiseMeter&) = delete;
  ~RiseMeter() { high_ = std::max(high_, outer_high_); }

  std::size_t rise() const { return static_cast<std::size_t>(high_ - start_); }

  static void allocated(std::size_t bytes) {
    level_ += static_cast<std::ptrdiff_t>(bytes);
    high_ = std::max(high_, level_);
  }
  static void freed(std::size_t bytes) { level_ -= static_cast<std::ptrdiff_t>(bytes); }

  /// Runs `work` without counting what it frees, since an eviction would hide what the op itself
  /// takes.
  template <class Work>
  static void unseen(const Work& work) {
    const std::ptrdiff_t level = level_;
    work();
    level_ = level;
  }

 private:
  static inline thread_local std::ptrdiff_t level_ = 0;
  static inline thread_local std::ptrdiff_t high_ = 0;
  std::ptrdiff_t start_;
  std::ptrdiff_t outer_high_;
};

}  // namespace retape::detail
