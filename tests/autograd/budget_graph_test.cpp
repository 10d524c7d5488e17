#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <random>

#include <retape/higher_order.hpp>
#include <retape/retape.hpp>

#include "support/captured_errors.hpp"
#include "support/random_graph.hpp"

namespace rt = retape;

namespace budget_graph_test {

using rt::testing::GraphOutcome;
using rt::testing::GraphSettings;

struct Tally {
  int runs = 0;
  int squeezed = 0;  ///< that passed with less memory than the plain run
  int replayed = 0;
  int refused = 0;
  int mispredicted = 0;
};

std::size_t bytes_named_in(const std::string& refusal) {
  return std::stoull(refusal.substr(refusal.rfind('(', refusal.find(" bytes), but")) + 1));
}

/// Each graph runs plainly, and then under budgets from ample to too small.
template <class T>
Tally run_graphs(std::uint32_t graphs, bool rehearsable, bool hooks = false,
                 bool higher_order = false) {
  Tally tally;
  for (std::uint32_t seed = 0; seed < graphs; ++seed) {
    CAPTURE(seed);
    const std::size_t idle = rt::memory_stats().activation_bytes;
    GraphSettings settings{
        .deep = true, .rehearsable = rehearsable, .hooks = hooks, .higher_order = higher_order};
    const GraphOutcome plain = rt::testing::RandomGraph<T>::run(seed, settings);
    std::mt19937 random(seed);
    for (const std::size_t percent : {100U, 80U, 60U, 40U}) {
      settings.checkpointed = random() % 3 == 0;
      settings.budget = idle + (plain.peak_bytes - idle) * (percent + random() % 20) / 100;
      CAPTURE(*settings.budget);
      const rt::testing::CapturedErrors warnings;
      const GraphOutcome run = rt::testing::RandomGraph<T>::run(seed, settings);

      // Only a first forward pass goes on past the budget, to learn the size that its refusal
      // names. If the program ends with no backward pass, a warning takes the refusal's place.
      if (warnings.text().find("no backward pass followed") != std::string::npos) {
        REQUIRE(run.sweeps == 0);
        REQUIRE(run.peak_bytes > *settings.budget);
      } else {
        REQUIRE(run.peak_bytes <=
                (run.refusal.empty() ? *settings.budget : bytes_named_in(run.refusal)));
      }
      REQUIRE(rt::memory_stats().activation_bytes == idle);
      REQUIRE_FALSE(run.hook_ran_twice);
      // One hook may need more than another did on the same shapes, and be refused half-way.
      if (!hooks) REQUIRE_FALSE(run.refusal_changed_gradients);
      if (rehearsable && !hooks) REQUIRE(run.mispredicted == 0);
      ++tally.runs;
      tally.mispredicted += run.mispredicted;
      if (!run.refusal.empty()) {
        ++tally.refused;
        continue;
      }
      REQUIRE(run.observed == plain.observed);
      REQUIRE(run.errors == plain.errors);
      tally.squeezed += *settings.budget < plain.peak_bytes ? 1 : 0;
      tally.replayed += run.replays > 0 && !settings.checkpointed ? 1 : 0;
    }
  }
  // The comparison says nothing unless the budgets pressed.
  CHECK(tally.squeezed > tally.runs / 4);
  CHECK(tally.replayed > tally.runs / 10);
  CHECK(tally.refused > tally.runs / 20);
  return tally;
}

TEST_CASE_TEMPLATE("a budget bounds and predicts the peak of a random graph, and changes no bit", T,
                   float, rt::bf16) {
  run_graphs<T>(150, true);
}

TEST_CASE_TEMPLATE("it does so with recorded gradients too", T, float, rt::bf16) {
  run_graphs<T>(40, true, false, true);
}

TEST_CASE("the bound holds where an op allocates more than a budget can foresee") {
  CHECK(run_graphs<float>(150, false).mispredicted > 0);
}

TEST_CASE_TEMPLATE("the bound and the bits hold with hooks and set gradients", T, float, rt::bf16) {
  CHECK(run_graphs<T>(60, true, true).mispredicted > 0);
}

}  // namespace budget_graph_test
