#include "support/random_graph.hpp"

#include <doctest/doctest.h>

#include <cstdint>
#include <utility>

#include <retape/higher_order.hpp>
#include <retape/retape.hpp>

namespace rt = retape;
using rt::testing::GraphOutcome;

namespace {

/// Runs a graph without and with its checkpoints, and returns both outcomes, which must agree.
template <class T>
std::pair<GraphOutcome, GraphOutcome> run_both_ways(std::uint32_t seed,
                                                    rt::testing::GraphSettings settings) {
  CAPTURE(seed);
  const rt::testing::ActivationMeter meter;
  const GraphOutcome plain = rt::testing::RandomGraph<T>::run(seed, settings);
  settings.checkpointed = true;
  const GraphOutcome checkpointed = rt::testing::RandomGraph<T>::run(seed, settings);

  REQUIRE(plain.finite);
  REQUIRE(plain.replays == 0);
  REQUIRE(checkpointed.observed == plain.observed);
  REQUIRE(checkpointed.errors == plain.errors);
  REQUIRE_FALSE(checkpointed.hook_ran_twice);
  REQUIRE(meter.bytes() == 0);
  return {plain, checkpointed};
}

}  // namespace

TEST_CASE_TEMPLATE("checkpointing changes no bit of a random graph", T, float, rt::bf16) {
  constexpr int graphs = 1000;
  int smaller = 0;
  int replayed = 0;
  int sweeps = 0;
  int refused = 0;
  int hook_calls = 0;
  for (std::uint32_t seed = 0; seed < graphs; ++seed) {
    const auto [plain, checkpointed] = run_both_ways<T>(seed, {.hooks = seed % 3 == 0});
    smaller += checkpointed.forward_bytes < plain.forward_bytes ? 1 : 0;
    replayed += checkpointed.replays > 0 ? 1 : 0;
    hook_calls += checkpointed.hook_calls;
    sweeps += checkpointed.sweeps;
    refused += static_cast<int>(checkpointed.errors.size());
  }

  // The comparison says nothing unless values were dropped and came back.
  CHECK(smaller > graphs / 2);
  CHECK(replayed > graphs / 4);
  CHECK(sweeps > 2 * graphs);
  CHECK(refused > 0);
  CHECK(hook_calls > graphs);
}

TEST_CASE_TEMPLATE("checkpointing changes no bit of a random graph with recorded gradients", T,
                   float, rt::bf16) {
  constexpr int graphs = 200;
  int smaller = 0;
  int replayed = 0;
  int recorded = 0;
  for (std::uint32_t seed = 0; seed < graphs; ++seed) {
    const auto [plain, checkpointed] =
        run_both_ways<T>(seed, {.hooks = seed % 3 == 0, .higher_order = true});
    smaller += checkpointed.forward_bytes < plain.forward_bytes ? 1 : 0;
    replayed += checkpointed.replays > 0 ? 1 : 0;
    recorded += checkpointed.recorded_passes;
  }
  CHECK(smaller > graphs / 2);
  CHECK(replayed > graphs / 8);
  CHECK(recorded > graphs);
}
