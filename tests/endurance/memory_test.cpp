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

TEST_CASE("no kernel takes memory that grows with its input outside the budget" *
          doctest::skip(sanitized)) {
  constexpr rt::Index count = 50'000'000;
  const auto x = rt::ones<float>({count});  // 191 MiB
  rt::empty_cache();
  const rt::MemoryBudget budget(200_MiB);
  const auto outcome = [](const auto& op) { return rt::testing::capped_outcome(op, 32); };
  const auto is_refused = [&](const auto& op) { return outcome(op).starts_with("MemoryBudget:"); };

  CHECK(outcome([&] { CHECK(rt::argmax(x).item() == 0); }) == "accepted");
  CHECK(outcome([&] { CHECK(rt::topk(x, 3).indices[2].item() == 2); }) == "accepted");
  CHECK(is_refused([&] { rt::randperm(count); }));
  CHECK(is_refused([&] { rt::adaptive_avg_pool2d(x.reshape({1, 1, 1, count}), 1); }));
  const auto keys = x.reshape({1, 1, count / 16, 16});
  CHECK(is_refused([&] { rt::scaled_dot_product_attention(keys.slice(2, 0, 1), keys, keys); }));
}

TEST_CASE("a product in double packs no whole operand" * doctest::skip(sanitized)) {
  const auto tall = rt::ones<double>({20'000, 1024});  // 156 MiB
  const auto narrow = rt::ones<double>({1024, 8});
  rt::empty_cache();
  const auto both_ways = [&] {
    CHECK(rt::max(rt::matmul(tall, narrow)).item() == 1024);
    CHECK(rt::max(rt::matmul(narrow.transpose(0, 1), tall.transpose(0, 1))).item() == 1024);
  };
  CHECK(rt::testing::capped_outcome(both_ways, 32) == "accepted");
}

}  // namespace
}  // namespace endurance_tests
