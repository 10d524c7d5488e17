// The preset tsan runs this under ThreadSanitizer.
#include <doctest/doctest.h>

#include <atomic>
#include <memory>
#include <vector>

#include <retape/cpu/task_shares.hpp>
#include <retape/cpu/thread_pool.hpp>

namespace thread_pool_test {
namespace {

using retape::Index;
using retape::detail::cpu::TaskShares;
using retape::detail::cpu::ThreadPool;

/// Adds 1 to each count. They are plain numbers, so the pool must order the threads' writes.
void count_once(ThreadPool& pool, std::vector<int>& counts) {
  struct Loop {
    TaskShares shares;
    int* counts;
  } loop{{std::ssize(counts), pool.threads(), 1}, counts.data()};
  const ThreadPool::Work work = [](void* context, int thread) noexcept {
    Loop& own = *static_cast<Loop*>(context);
    own.shares.work(thread, [&](Index begin, Index end) {
      while (begin < end) ++own.counts[begin++];
    });
  };
  pool.run(work, &loop);
}

TEST_CASE("loops in quick succession each run every task once") {
  ThreadPool pool(4, [](int /*thread*/) {});
  std::vector<int> counts(500);
  for (int loop = 0; loop < 2000; ++loop) count_once(pool, counts);
  CHECK(counts == std::vector<int>(500, 2000));
}

TEST_CASE("a loop does not wait for helpers that never get a core, and they join a later one") {
  const auto released = std::make_shared<std::atomic<bool>>(false);
  ThreadPool pool(3, [released](int /*thread*/) { released->wait(false); });
  std::vector<int> counts(100);
  count_once(pool, counts);
  CHECK(counts == std::vector<int>(100, 1));

  *released = true;
  released->notify_all();
  std::atomic<int> arrived{0};
  const ThreadPool::Work meet = [](void* context, int /*thread*/) noexcept {
    auto& count = *static_cast<std::atomic<int>*>(context);
    for (++count; count < 3;) std::this_thread::yield();
  };
  pool.run(meet, &arrived);
  CHECK(arrived == 3);
}

}  // namespace
}  // namespace thread_pool_test
