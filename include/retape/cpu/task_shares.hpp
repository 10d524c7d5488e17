// How the tasks of one parallel loop are shared among the threads.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "retape/core/shape.hpp"

namespace retape::detail::cpu {

/// Gives each thread an even share of consecutive tasks, which tends to be in its cache already.
/// A thread that is done helps the others: cores that are shared, or of two kinds, differ in speed.
class TaskShares {
 public:
  TaskShares(Index tasks, Index threads, Index least_claim)
      : count_(std::min(threads, max_shares)), least_claim_(least_claim) {
    for (Index k = 0; k < count_; ++k) {
      shares_[k].next = tasks * k / count_;
      shares_[k].end = tasks * (k + 1) / count_;
    }
  }

  /// Calls `run(begin, end)` until no task is left.
  template <class Run>
  void work(Index thread, const Run& run) {
    for (Index k = 0; k < count_; ++k) {
      Share& share = shares_[(thread + k) % count_];
      const std::atomic_ref next(share.next);
      for (Index left = 0; (left = share.end - next.load(std::memory_order_relaxed)) > 0;) {
        const Index size = std::max(least_claim_, left / 4);
        const Index begin = next.fetch_add(size, std::memory_order_relaxed);
        if (begin < share.end) run(begin, std::min(begin + size, share.end));
      }
    }
  }

 private:
  static constexpr Index max_shares = 64;

  struct alignas(64) Share {
    Index next;
    Index end;
  };

  Index count_;
  Index least_claim_;
  std::array<Share, max_shares> shares_;
};

}  // namespace retape::detail::cpu
