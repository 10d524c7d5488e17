// The planner's input and its answer: which ops to recompute before each backward step, so that the
// pass stays within a limit.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "retape/autograd/planner/cost_graph.hpp"

namespace retape::detail::budget {

/// One op's backward step: the values that it reads, and the bytes beside them that no plan can
/// drop, such as gradients.
struct Demand {
  Id op;
  Id first_read;  ///< an index into `PlanningProblem::reads`
  Id reads;       ///< the number of values that it reads
  std::size_t bytes_before;
  std::size_t bytes_at_peak;
};

struct PlanningProblem {
  std::span<const Id> reads_of(const Demand& demand) const {
    return std::span(reads).subspan(demand.first_read, demand.reads);
  }

  CostGraph graph;
  std::vector<Demand> demands;  ///< in the order in which they run
  std::vector<Id> reads;
  std::vector<Id> foreign;  ///< values that only another backward pass will read
};

/// The state of memory from which a plan begins.
struct Start {
  std::vector<Residency> residency;  ///< by value
  std::size_t limit;
  std::size_t first_demand = 0;
};

struct RecomputePlan {
  struct Recomputation {
    Id op;
    Id demand;  ///< the backward step that it precedes
  };

  std::vector<Recomputation> recomputations;
  std::vector<Id> kept;  ///< the resident values that it reads or leaves to another pass
  double cost = 0;
};

}  // namespace retape::detail::budget
