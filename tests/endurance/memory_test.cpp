#include <doctest/doctest.h>
#include <malloc.h>
#include <unistd.h>

#include <cstddef>
#include <fstream>
#include <optional>

#include "endurance/tiny_run.hpp"
#include "support/memory_cap.hpp"

namespace endurance_tests {
namespace {

using namespace rt::literals;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif

struct ProcessBytes {
  ProcessBytes() {
    std::size_t mapped = 0;
    std::ifstream("/proc/self/statm") >> mapped >> resident;
    resident *= static_cast<std::size_t>(getpagesize());
  }

  std::size_t resident = 0;
  std::size_t allocated = mallinfo2().uordblks + mallinfo2().hblkhd;
};

TEST_CASE("memory is flat over 10,000 steps of changing length" * doctest::skip(sanitized)) {
  for (const bool budgeted : {false, true}) {
    CAPTURE(budgeted);
    TinyRun run;
    std::optional<rt::MemoryBudget> budget;
    if (budgeted) budget.emplace(20_KiB);
    const auto train = [&](int steps) {
      for (int step = 0; step < steps; ++step) run.step(3 + step % 11);
    };
    train(500);
    const ProcessBytes before;
    train(10'000);
    const ProcessBytes after;
    REQUIRE(before.resident > 0);
    // The least that malloc hands out, once a step, would be 320,000 bytes.
    CHECK(after.allocated < before.allocated + 64_KiB);
    CHECK(after.resident < before.resident + 256_KiB);
  }
}

TEST_CASE("a step that runs out of memory suggests a budget, within which it then runs" *
          doctest::skip(sanitized)) {
  const auto x = rt::ones<float>({1 << 18}).requires_grad_();
  const auto step = [&] {
    rt::Tensor<float> h = x;
    for (int link = 0; link < 400; ++link) h = rt::tanh(h);
    rt::sum(h).backward();
  };
  rt::sum(rt::tanh(x)).backward();  // starts the threads, whose stacks need room too
  x.zero_grad();
  rt::empty_cache();

  const rt::testing::MemoryCap cap(200);
  CHECK_THROWS_WITH_AS(step(), doctest::Contains("try a MemoryBudget of"), rt::Error);
  const rt::MemoryBudget budget(100_MiB);
  step();
  CHECK(x.has_grad());
}

}  // namespace
}  // namespace endurance_tests
