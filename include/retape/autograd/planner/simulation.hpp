// Makes one plan by simulating a backward pass. Before each step, the values that it misses are
// recomputed in tape order, and an Evictor makes the room.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

#include "retape/autograd/planner/evictor.hpp"
#include "retape/autograd/planner/problem.hpp"

namespace retape::detail::budget {

/// A plan that costs more than so many forward passes is thrashing, and is refused.
inline constexpr int max_forward_passes = 16;

/// Why a simulation ended early.
struct Shortfall {
  Id op = none;
  bool in_recompute = false;
  std::size_t bytes = 0;  ///< needed at once; 0 if the plan would thrash
};

class Simulation {
 public:
  /// `biases` scale the values' scores, and may be empty.
  Simulation(const PlanningProblem& problem, const Start& start, Policy policy,
             std::span<const float> biases)
      : problem_(&problem),
        graph_(&problem.graph),
        start_(&start),
        evictor_(problem.graph, policy),
        locks_(graph_->values.size()),
        readers_(graph_->values.size()),
        queued_(graph_->ops.size()) {
    for (const Demand& demand : std::span(problem.demands).subspan(start.first_demand)) {
      for (const Id value : problem.reads_of(demand)) ++readers_[value];
    }
    for (const Id value : problem.foreign) ++readers_[value];
    for (Id value = 0; value < readers_.size(); ++value) {
      evictor_.set_wanted(value, readers_[value] > 0);
      if (!biases.empty()) evictor_.set_bias(value, biases[value]);
      if (start.residency[value] == Residency::resident) arrive(value);
      if (start.residency[value] == Residency::absent) evictor_.leave(value);
    }
    for (const Demand& demand : std::span(problem.demands).first(start.first_demand)) {
      pass(demand.op);
    }
  }

  std::optional<RecomputePlan> run() {
    for (demand_ = start_->first_demand; demand_ < problem_->demands.size(); ++demand_) {
      const Demand& demand = problem_->demands[demand_];
      evictor_.move_to(demand.op);
      if (!meet(demand)) return std::nullopt;
      for (const Id value : problem_->reads_of(demand)) {
        evictor_.set_wanted(value, --readers_[value] > 0);
      }
      pass(demand.op);
    }
    return useful_part();
  }

  const Shortfall& shortfall() const { return shortfall_; }
  std::size_t work() const {
    return evictor_.work() + 2 * (graph_->values.size() + recomputations_.size());
  }

 private:
  /// After so many attempts to recompute one step's values, everything is dropped for a last
  /// attempt, which needs little more memory at a time than forward did.
  static constexpr int max_restarts = 6;

  bool is(Residency residency, Id value) const { return evictor_.residency(value) == residency; }

  void arrive(Id value) {
    evictor_.arrive(value);
    resident_bytes_ += graph_->values[value].bytes;
  }

  void leave(Id value) {
    evictor_.leave(value);
    resident_bytes_ -= graph_->values[value].bytes;
  }

  void pass(Id op) {
    graph_->for_each_output(op, [&](Id value) {
      if (is(Residency::resident, value)) resident_bytes_ -= graph_->values[value].bytes;
    });
    evictor_.pass(op);
  }

  void lock(std::span<const Id> values, int change) {
    for (const Id value : values) locks_[value] += change;
  }

  void lock_inputs(Id op, int change) {
    graph_->for_each_input(op, [&](Id value) { locks_[value] += change; });
  }

  /// Brings the values that one backward step reads into memory, with room for the step itself.
  bool meet(const Demand& demand) {
    const std::span<const Id> reads = problem_->reads_of(demand);
    for (int attempt = 0;; ++attempt) {
      const bool last = attempt == max_restarts;
      if (last) drop_everything();
      const Id stuck = recompute_missing(demand);
      if (thrashes()) return fall_short({demand.op, false, 0});
      if (stuck == none) break;
      if (last) return fall_short({stuck, true, missed_bytes_});
      if (!force(stuck, demand)) attempt = max_restarts - 1;
    }
    lock(reads, 1);
    const bool fits = make_room(demand.bytes_at_peak);
    lock(reads, -1);
    return fits || fall_short({demand.op, false, missed_bytes_});
  }

  bool fall_short(const Shortfall& shortfall) {
    shortfall_ = shortfall;
    return false;
  }

  bool thrashes() const {
    const std::size_t max_recomputations = 2 * max_forward_passes * (graph_->ops.size() + 16);
    return cost_ > max_forward_passes * graph_->total_cost ||
           recomputations_.size() > max_recomputations;
  }

  /// Recomputes the absent values that the step reads, while no input of those recomputations may
  /// be dropped. Returns the op for which that leaves no room, or `none`.
  Id recompute_missing(const Demand& demand) {
    const std::span<const Id> reads = problem_->reads_of(demand);
    collect_missing(reads);
    lock(reads, 1);
    for (const Id op : missing_) lock_inputs(op, 1);
    Id stuck = none;
    for (const Id op : missing_) {
      if (stuck == none && !recompute(op, demand)) stuck = op;
      lock_inputs(op, -1);
    }
    lock(reads, -1);
    return stuck;
  }

  /// Recomputes the op even if that drops values which the following recomputations read.
  bool force(Id op, const Demand& demand) {
    lock_inputs(op, 1);
    const bool done = recompute(op, demand);
    lock_inputs(op, -1);
    return done;
  }

  void collect_missing(std::span<const Id> reads) {
    missing_.clear();
    const auto queue = [&](Id value) {
      const Id op = graph_->values[value].producer;
      if (!is(Residency::absent, value) || queued_[op]) return;
      queued_[op] = true;
      missing_.push_back(op);
    };
    std::ranges::for_each(reads, queue);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows while it is read
    for (std::size_t next = 0; next < missing_.size(); ++next) {
      graph_->for_each_input(missing_[next], queue);
    }
    for (const Id op : missing_) queued_[op] = false;
    std::ranges::sort(missing_);
  }

  bool recompute(Id op, const Demand& demand) {
    // The op's other outputs are made anew, so their old copies can go first.
    graph_->for_each_output(op, [&](Id value) {
      if (is(Residency::resident, value)) leave(value);
    });
    if (!make_room(demand.bytes_before + graph_->working_bytes(op))) return false;
    graph_->for_each_output(op, [&](Id value) {
      if (is(Residency::absent, value)) arrive(value);
    });
    recomputations_.push_back({op, static_cast<Id>(demand_)});
    cost_ += graph_->ops[op].cost;
    return true;
  }

  bool make_room(std::size_t other_bytes) {
    const auto fits = [&](std::size_t more) {
      return other_bytes + resident_bytes_ + more <= start_->limit;
    };
    victims_.clear();
    while (!fits(0)) {
      const Id victim = evictor_.victim([&](Id value) { return locks_[value] == 0; });
      if (victim == none) break;
      leave(victim);
      victims_.push_back(victim);
    }
    const bool enough = fits(0);
    if (!enough) missed_bytes_ = other_bytes + resident_bytes_;
    // A large victim may have made room for the small ones before it.
    for (const Id victim : victims_ | std::views::reverse) {
      if (!enough || fits(graph_->values[victim].bytes)) arrive(victim);
    }
    return enough;
  }

  void drop_everything() {
    for (Id value = 0; value < locks_.size(); ++value) {
      if (is(Residency::resident, value)) leave(value);
    }
    cost_ += graph_->total_cost / 64;  // so that a long tape cannot do this at every step
  }

  /// Returns the plan without the recomputations whose results were dropped unused.
  RecomputePlan useful_part() const {
    RecomputePlan plan;
    std::vector<bool> live(graph_->values.size());
    const auto use = [&](Id value) { live[value] = start_->residency[value] != Residency::fixed; };
    auto recomputation = recomputations_.rbegin();
    for (std::size_t demand = problem_->demands.size(); demand-- > start_->first_demand;) {
      std::ranges::for_each(problem_->reads_of(problem_->demands[demand]), use);
      for (; recomputation != recomputations_.rend() && recomputation->demand == demand;
           ++recomputation) {
        bool useful = false;
        graph_->for_each_output(recomputation->op, [&](Id value) {
          useful = useful || live[value];
          live[value] = false;
        });
        if (!useful) continue;
        graph_->for_each_input(recomputation->op, use);
        plan.recomputations.push_back(*recomputation);
        plan.cost += graph_->ops[recomputation->op].cost;
      }
    }
    std::ranges::reverse(plan.recomputations);
    for (const Id value : problem_->foreign) {
      live[value] = is(Residency::resident, value);
      if (!live[value]) plan.cost += graph_->ops[graph_->values[value].producer].cost;
    }
    for (Id value = 0; value < live.size(); ++value) {
      if (live[value]) plan.kept.push_back(value);
    }
    return plan;
  }

  const PlanningProblem* problem_;
  const CostGraph* graph_;
  const Start* start_;
  Evictor evictor_;
  std::vector<int> locks_;
  std::vector<int> readers_;  // the steps to come that read each value
  std::vector<bool> queued_;
  std::vector<Id> missing_;
  std::vector<Id> victims_;
  std::vector<RecomputePlan::Recomputation> recomputations_;
  std::size_t demand_ = 0;
  std::size_t resident_bytes_ = 0;
  std::size_t missed_bytes_ = 0;
  double cost_ = 0;
  Shortfall shortfall_;
};

}  // namespace retape::detail::budget
