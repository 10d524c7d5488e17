// The preset tsan runs this under ThreadSanitizer.
#include <doctest/doctest.h>

#include <cstdint>
#include <future>
#include <latch>
#include <vector>

#include "endurance/tiny_run.hpp"

namespace endurance_tests {
namespace {

std::vector<float> losses_of(std::uint64_t seed, std::latch& start) {
  start.arrive_and_wait();
  rt::manual_seed(seed);
  TinyRun run;
  const rt::Trace trace;
  const rt::MemoryBudget budget(seed << 20U);
  std::vector<float> losses;
  for (int step = 0; step < 40; ++step) losses.push_back(run.step(3 + step % 5));
  return losses;
}

TEST_CASE("two threads train a model each, with the bits that they get alone") {
  std::latch together(2);
  auto first = std::async(std::launch::async, [&] { return losses_of(1, together); });
  const std::vector<float> second = losses_of(2, together);
  const std::vector<std::vector<float>> beside_each_other{first.get(), second};

  CHECK(beside_each_other[0] != beside_each_other[1]);
  for (const std::uint64_t seed : {1, 2}) {
    std::latch alone(1);
    CHECK(losses_of(seed, alone) == beside_each_other[seed - 1]);
  }
}

}  // namespace
}  // namespace endurance_tests
