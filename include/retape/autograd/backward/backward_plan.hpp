// The steps of one backward pass, and the pass's references to the bytes that those steps read.
// Making a plan changes no gradient.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "retape/autograd/backward/checkpoint_planner.hpp"
#include "retape/autograd/backward/lifetimes.hpp"
#include "retape/autograd/backward/options.hpp"
#include "retape/autograd/tape/budget_hooks.hpp"

namespace retape::detail {

struct BackwardPlan {
  BackwardPlan(std::span<const Edge> roots, std::optional<std::span<const Edge>> targets)
      : graph(roots, targets),
        steps(CheckpointPlanner(graph).steps()),
        bytes(graph.value_count()) {}

  /// Ends the planning. The thread's budget may replace the steps, or refuse the pass.
  void complete(Seed start, bool retains_graph) {
    seed = std::move(start);
    retain_graph = retains_graph;
    if (Budget* budget = current_budget()) supervisor = budget->fit(*this);
  }

  /// Whether a budget could still refuse the pass half-way.
  bool tentative() const { return supervisor && supervisor->tentative; }

  /// Takes a reference to each value that the remaining steps start from, and to no other. It must
  /// be called whenever the steps have changed.
  void reference_needed_values() {
    lifetimes_start_ = position;
    lifetimes_ = Lifetimes(graph, std::span(steps).subspan(position));
    std::vector<std::shared_ptr<Storage>> needed(bytes.size());
    for (const Value* value : lifetimes_.taken_from_tape()) {
      needed[value->slot] = value->kept ? value->kept : bytes[value->slot];
      require(needed[value->slot] != nullptr, value->producer->operation->name(),
              "the schedule reads its result, which is neither kept nor recomputed");
    }
    bytes = std::move(needed);
  }

  /// Stores a recomputed value, unless the pass goes on with the tape's copy.
  void store(const Value& value, std::shared_ptr<Storage> storage) {
    if (!lifetimes_.stays_on_tape(value)) bytes[value.slot] = std::move(storage);
  }

  /// Ends the pass's references to the values that the current step was the last to use. That frees
  /// a recomputed value. A kept one lasts while the tape or a tensor refers to it.
  void free_after_step() {
    for (const std::size_t slot : lifetimes_.freed_after(position - lifetimes_start_)) {
      bytes[slot].reset();
    }
  }

  Graph graph;
  std::vector<Step> steps;
  std::size_t position = 0;                     ///< the index of the current step
  std::vector<std::shared_ptr<Storage>> bytes;  ///< kept or recomputed, by `Value::slot`
  Seed seed;
  bool retain_graph = false;
  std::unique_ptr<BackwardSupervisor> supervisor;  ///< null without a budget

 private:
  Lifetimes lifetimes_;
  std::size_t lifetimes_start_ = 0;
};

}  // namespace retape::detail
