// Chooses the value to drop: the one with the least cost of recomputation per byte and per distance
// to its use, as in Dynamic Tensor Rematerialization (Kirisame et al., 2021).
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "retape/autograd/planner/absent_regions.hpp"

namespace retape::detail::budget {

/// The weights in the Evictor's score. It has nothing to do with a checkpoint's KeepPolicy.
struct Policy {
  /// A drop costs the recomputation that it adds, plus this factor times the cost of the absent
  /// region that it would form with its absent neighbours.
  double neighbours;
  /// The score is divided by 1, by the root of the distance, or by the distance, for 0, 1 or 2. The
  /// distance is counted in ops, from the current one to the value's next use in backward.
  int distance;
};

class Evictor {
 public:
  Evictor(const CostGraph& graph, Policy policy) : graph_(&graph), policy_(policy) { grow(); }

  /// Must be called when the graph has gained ops. Their values start as fixed.
  void grow() {
    states_.resize(graph_->values.size());
    regions_.grow(states_.size());
    passed_.resize(graph_->ops.size());
  }

  Residency residency(Id value) const { return states_[value].residency; }
  /// The number of scores computed so far, which is what planning spends its time on.
  std::size_t work() const { return work_; }

  /// A value is wanted if a backward step that has not run yet reads it.
  void set_wanted(Id value, bool wanted) { states_[value].wanted = wanted; }
  void set_bias(Id value, float factor) { states_[value].bias = factor; }

  void move_to(Id op) {
    now_ = op;
    ++changes_;
  }

  /// `arrive` makes a value resident, and `leave` makes it absent.
  void arrive(Id value) {
    State& state = states_[value];
    regions_.remove(value, share_of(value));
    state.residency = Residency::resident;
    if (!std::exchange(state.listed, true)) residents_.push_back(value);
    ++changes_;
  }

  void leave(Id value) {
    states_[value].residency = Residency::absent;
    regions_.add(value, share_of(value));
    for_each_absent_neighbour(value, [&](Id neighbour) { regions_.connect(value, neighbour); });
    // Only these scores can fall: recomputing this value also restores the op's other outputs.
    graph_->for_each_output(producer_of(value), [&](Id sibling) {
      if (residency(sibling) == Residency::resident && !heap_.empty()) push(sibling);
    });
  }

  /// Notes that the op's backward has run, so that nothing needs its outputs any more.
  void pass(Id op) {
    passed_[op] = true;
    graph_->for_each_output(op, [&](Id value) {
      regions_.remove(value, share_of(value));
      states_[value].residency = Residency::fixed;
    });
  }

  /// Returns the `eligible` resident value with the least score, or `none`. The ranking is reused
  /// until it runs out, or until the number of changes exceeds a fixed fraction of the number of
  /// resident values. That keeps the planning of a long tape linear.
  template <class Eligible>
  Id victim(const Eligible& eligible) {
    const bool stale = changes_ > residents_.size() / changes_per_ranking;
    if (!stale) {
      if (const Id value = best_ranked(eligible); value != none) return value;
    }
    rank(eligible);
    return best_ranked(eligible);
  }

 private:
  static constexpr std::size_t changes_per_ranking = 16;
  static constexpr int max_corrections = 16;
  /// A score looks at no more values than this in any direction.
  static constexpr int horizon = 12;

  struct State {
    Residency residency = Residency::fixed;
    bool wanted = false;
    bool listed = false;
    float bias = 1;
    Id passed_use = none;  ///< the earliest of its uses whose backward has run
  };

  Id producer_of(Id value) const { return graph_->values[value].producer; }

  double share_of(Id value) const {
    const CostGraph::Op& op = graph_->ops[producer_of(value)];
    return op.cost / op.outputs;
  }

  Id latest_open_use(Id value) {
    Id& passed = states_[value].passed_use;
    Id use = passed == none ? graph_->values[value].latest_use : graph_->uses[passed].earlier;
    for (; use != none && passed_[graph_->uses[use].op]; use = graph_->uses[use].earlier) {
      passed = use;
    }
    return use;
  }

  template <class Visit>
  void for_each_absent_result(Id value, const Visit& visit) {
    Id use = latest_open_use(value);
    for (int seen = 0; use != none && seen < horizon; use = graph_->uses[use].earlier, ++seen) {
      graph_->for_each_output(graph_->uses[use].op, [&](Id result) {
        if (regions_.contains(result)) visit(result);
      });
    }
  }

  template <class Visit>
  void for_each_absent_neighbour(Id value, const Visit& visit) {
    graph_->for_each_input(
        producer_of(value),
        [&](Id input) {
          if (regions_.contains(input)) visit(input);
        },
        horizon);
    for_each_absent_result(value, visit);
  }

  /// Whether backward reads the value, or an absent one that is recomputed from it.
  // NOLINTNEXTLINE(misc-no-recursion): within the horizon
  bool is_needed(Id value, int& visits) {
    bool needed = states_[value].wanted;
    if (needed || ++visits > horizon) return true;
    // NOLINTNEXTLINE(misc-no-recursion)
    for_each_absent_result(value, [&](Id result) { needed = needed || is_needed(result, visits); });
    return needed;
  }

  /// The cost of the op and of the absent values behind it, without what is recomputed anyway.
  // NOLINTNEXTLINE(misc-no-recursion): within the horizon
  double added_cost(Id op, int& visits) const {
    bool recomputed = false;
    graph_->for_each_output(op, [&](Id output) {
      recomputed = recomputed || (states_[output].wanted && regions_.contains(output));
    });
    if (recomputed) return 0;
    double cost = graph_->ops[op].cost;
    // NOLINTNEXTLINE(misc-no-recursion)
    graph_->for_each_input(
        op,
        [&](Id input) {
          if (regions_.contains(input) && ++visits <= horizon) {
            cost += added_cost(producer_of(input), visits);
          }
        },
        horizon);
    return cost;
  }

  double joined_cost(Id value) {
    std::array<Id, horizon> joined{};
    const auto first = joined.begin();
    auto end = first;
    double cost = graph_->ops[producer_of(value)].cost;
    for_each_absent_neighbour(value, [&](Id neighbour) {
      const Id region = regions_.region_of(neighbour);
      if (end == joined.end() || std::find(first, end, region) != end) return;
      *end++ = region;
      cost += regions_.cost(region);
    });
    return cost;
  }

  double score(Id value) {
    ++work_;
    const Id op = producer_of(value);
    int ahead = 0;
    int behind = 0;
    const double cost = (is_needed(value, ahead) ? added_cost(op, behind) : 0) +
                        policy_.neighbours * joined_cost(value);
    // One recomputation restores all of an op's outputs, so they share its cost.
    std::size_t bytes = 0;
    graph_->for_each_output(op, [&](Id output) {
      if (residency(output) == Residency::resident) bytes += graph_->values[output].bytes;
    });
    const Id use = latest_open_use(value);
    const Id anchor = use != none ? graph_->uses[use].op : op;
    const double distance = 1.0 + std::max(now_, anchor) - std::min(now_, anchor);
    const std::array powers{1.0, std::sqrt(distance), distance};
    return states_[value].bias * cost / (static_cast<double>(bytes) * powers[policy_.distance]);
  }

  void push(Id value) {
    heap_.emplace_back(score(value), value);
    std::ranges::push_heap(heap_, std::greater());
  }

  template <class Eligible>
  void rank(const Eligible& eligible) {
    std::erase_if(residents_, [&](Id value) {
      return !(states_[value].listed = residency(value) == Residency::resident);
    });
    heap_.clear();
    for (const Id value : residents_) {
      if (graph_->values[value].bytes > 0 && eligible(value))
        heap_.emplace_back(score(value), value);
    }
    std::ranges::make_heap(heap_, std::greater());
    changes_ = 0;
  }

  template <class Eligible>
  Id best_ranked(const Eligible& eligible) {
    // Scores rise as regions grow. One large region would make all of them stale at every drop, so
    // only a few are put right.
    std::pair best{0.0, none};
    for (int corrected = 0; !heap_.empty() && corrected < max_corrections;) {
      std::ranges::pop_heap(heap_, std::greater());
      const Id value = heap_.back().second;
      heap_.pop_back();
      if (residency(value) != Residency::resident || !eligible(value)) continue;
      const std::pair current{score(value), value};
      if (heap_.empty() || current.first <= heap_.front().first) return value;
      if (corrected++ == 0 || current < best) best = current;
      heap_.push_back(current);
      std::ranges::push_heap(heap_, std::greater());
    }
    return best.second;
  }

  const CostGraph* graph_;
  Policy policy_;
  std::vector<State> states_;
  std::vector<bool> passed_;
  AbsentRegions regions_;
  std::vector<Id> residents_;  // and some that have left since the last ranking
  std::vector<std::pair<double, Id>> heap_;
  Id now_ = 0;
  std::size_t changes_ = 0;
  std::size_t work_ = 0;
};

}  // namespace retape::detail::budget
