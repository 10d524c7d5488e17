// What a memory budget needs to know of, and do about, the allocations of its thread.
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

/// While it is set, code runs only to show what it allocates: new storage has no memory behind it,
/// and every kernel returns before it touches an element.
struct Rehearsal {
  const CachingAllocator* device;
  CachingAllocator* counted;    ///< stands in for `device`
  CachingAllocator* uncounted;  ///< and this for the others
};

inline thread_local const Rehearsal* rehearsal = nullptr;

inline bool rehearsing() { return rehearsal != nullptr; }

/// Names the op for which the thread allocates. An op answers for its inner steps.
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

/// Measures the most that the thread's activations rise while it lives, on all devices together.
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

  /// For evictions, which would hide what the op itself takes.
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
