// Looks for the cheapest plan: first among a few eviction policies, and then by changing the scores
// of single values. Its effort is counted in work done, never by a clock, so the result is always
// the same.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <random>
#include <tuple>
#include <utility>
#include <vector>

#include "retape/autograd/planner/simulation.hpp"

namespace retape::detail::budget {

/// Forward evicts by the first of these.
inline constexpr std::array policies{Policy{0.1, 0}, Policy{0.25, 1}, Policy{1, 2}, Policy{1, 0}};

/// The work that a search may do, which is about 0.5% of a training step on a CPU. A tape that
/// repeats gets more.
inline std::size_t effort_for(const CostGraph& graph, bool repeats) {
  const auto in_proportion = static_cast<std::size_t>(graph.total_cost / 1e6);
  return repeats ? 2 * in_proportion + 60'000 : in_proportion + 2'000;
}

class Search {
 public:
  Search(const PlanningProblem& problem, const Start& start) : problem_(&problem), start_(&start) {}

  std::optional<RecomputePlan> run(std::size_t effort) {
    for (const Policy& policy : policies) {
      if (!best_ || worth_more(effort)) attempt(policy, {});
    }
    if (best_ && worth_more(effort)) hill_climb(effort);
    return std::move(best_);
  }

  /// If no plan was found, this is the shortfall of the policy that came closest.
  const Shortfall& shortfall() const { return shortfall_; }

 private:
  bool worth_more(std::size_t effort) const {
    return best_->cost > 0 && work_ + last_work_ <= effort;
  }

  void attempt(Policy policy, std::vector<float> biases) {
    Simulation simulation(*problem_, *start_, policy, biases);
    std::optional<RecomputePlan> plan = simulation.run();
    last_work_ = simulation.work();
    work_ += last_work_;
    if (!plan) {
      if (shortfall_.op == none || simulation.shortfall().bytes < shortfall_.bytes) {
        shortfall_ = simulation.shortfall();
      }
    } else if (!best_ || plan->cost <= best_->cost) {
      best_ = std::move(plan);
      policy_ = policy;
      biases_ = std::move(biases);
    }
  }

  void hill_climb(std::size_t effort) {
    const CostGraph& graph = problem_->graph;
    std::vector<Id> movable;
    for (Id value = 0; value < graph.values.size(); ++value) {
      if (start_->residency[value] != Residency::fixed && graph.values[value].bytes > 0) {
        movable.push_back(value);
      }
    }
    const auto traits = [&](Id value) {
      const CostGraph::Op& op = graph.ops[graph.values[value].producer];
      return std::tuple(graph.values[value].bytes, op.cost, value - op.first_output);
    };
    std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): always the same plan
    constexpr std::array factors{1 / 16.0F, 1 / 3.0F, 3.0F, 16.0F};
    for (std::size_t left = 64 * movable.size(); left > 0 && worth_more(effort); --left) {
      std::vector<float> biases = biases_;
      biases.resize(graph.values.size(), 1);
      const Id chosen = movable[random() % movable.size()];
      const float factor = factors[random() % factors.size()];
      // A model repeats its blocks, and what is right for one is mostly right for all.
      const bool in_every_block = movable.size() > 32 || random() % 4 == 0;
      for (const Id value : movable) {
        if (value == chosen || (in_every_block && traits(value) == traits(chosen))) {
          biases[value] = std::clamp(biases[value] * factor, 1e-3F, 1e3F);
        }
      }
      attempt(policy_, std::move(biases));
    }
  }

  const PlanningProblem* problem_;
  const Start* start_;
  std::optional<RecomputePlan> best_;
  Policy policy_ = policies.front();
  std::vector<float> biases_;
  Shortfall shortfall_;
  std::size_t work_ = 0;
  std::size_t last_work_ = 0;
};

/// For a problem that has no plan, returns a limit that is enough, and the op that decides it.
inline std::pair<std::size_t, Shortfall> limit_that_suffices(const PlanningProblem& problem,
                                                             Start start) {
  Shortfall decisive;
  for (std::size_t round = 0;; ++round) {
    Search search(problem, start);
    if (search.run(0)) return {start.limit, decisive};
    decisive = search.shortfall();
    // A long tape must not creep up by a few bytes at a time.
    const bool hurry = decisive.bytes == 0 || round >= 16;
    start.limit = std::max(decisive.bytes, start.limit + 1 + (hurry ? start.limit / 8 : 0));
  }
}

}  // namespace retape::detail::budget
