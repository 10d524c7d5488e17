// Planning a backward pass as a problem in plain numbers, and its answer.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "retape/autograd/planner/cost_graph.hpp"

namespace retape::detail::budget {

/// One op's backward. Its bytes are all those that no plan can drop, gradients among them.
struct Demand {
  Id op;
  Id first_read;
  Id reads;
  std::size_t bytes_before;
  std::size_t bytes_at_peak;
};

struct PlanningProblem {
  std::span<const Id> reads_of(const Demand& demand) const {
    return std::span(reads).subspan(demand.first_read, demand.reads);
  }

  CostGraph graph;
  std::vector<Demand> demands;  ///< in the sweep's order
  std::vector<Id> reads;
  std::vector<Id> foreign;  ///< values that only another sweep is going to read
};

/// Where a plan begins.
struct Start {
  std::vector<Residency> residency;  ///< by value
  std::size_t limit;
  std::size_t first_demand = 0;
};

struct RecomputePlan {
  struct Recomputation {
    Id op;
    Id demand;  ///< that it comes before
  };

  std::vector<Recomputation> recomputations;
  std::vector<Id> kept;  ///< the resident values that it uses, or leaves to another sweep
  double cost = 0;
};

}  // namespace retape::detail::budget
