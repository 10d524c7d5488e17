#include "support/threads.hpp"

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "retape/cpu/task_shares.hpp"

namespace cpu_tests {
namespace {

using retape::testing::ScopedThreads;
TEST_CASE("every task runs once, on any number of threads") {
  for (const int count : {1, 2, 3, 70}) {
    const ScopedThreads threads(count);
    for (const retape::Index tasks : {0, 1, 2, 65, 10'007}) {
      for (const retape::Index work : {1, 100, 1'000'000}) {
        std::vector<std::atomic<int>> runs(tasks);
        retape::parallel_for(tasks, work, [&](retape::Index task) { ++runs[task]; });
        CHECK(std::ranges::count(runs, 1, [](const auto& n) { return n.load(); }) == tasks);
      }
    }
  }
}

TEST_CASE("a forked child, which has none of the helpers, still runs its loops") {
  const ScopedThreads threads(3);
  const auto sum_of_tasks = [] {
    std::atomic<retape::Index> sum{0};
    retape::parallel_for(1000, 1'000'000, [&](retape::Index task) { sum += task; });
    return sum.load();
  };
  REQUIRE(sum_of_tasks() == 499'500);
  const pid_t child = fork();
  if (child == 0) _exit(sum_of_tasks() == 499'500 ? 0 : 1);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

TEST_CASE("a thread does its own share first, and then what the others have left") {
  retape::detail::cpu::TaskShares shares(9, 3, 1);
  std::vector<retape::Index> order;
  const auto note = [&](retape::Index begin, retape::Index end) {
    while (begin < end) order.push_back(begin++);
  };
  shares.work(1, note);
  shares.work(0, note);
  CHECK(order == std::vector<retape::Index>{3, 4, 5, 6, 7, 8, 0, 1, 2});
}

}  // namespace
}  // namespace cpu_tests
