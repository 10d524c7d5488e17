// Translates a backward pass into a PlanningProblem, and the planner's answer back into steps.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "retape/autograd/budget/forecast.hpp"
#include "retape/autograd/budget/plan_cache.hpp"
#include "retape/autograd/budget/recorded_tape.hpp"

namespace retape::detail::budget {

/// The model has the pass's own entries, and also the others that were recorded under the budget,
/// since their values may have to be dropped as well.
class BackwardModel {
 public:
  BackwardModel(const BackwardPlan& plan, const RecordedTape& tape,
                std::span<const Footprint> footprints, const CachingAllocator& device,
                std::size_t limit)
      : device_(&device), model_(device) {
    add_entries(plan.graph, tape);
    residency_.reserve(problem.graph.values.size());
    for (Id id = 0; id < problem.graph.values.size(); ++id) {
      const Value& value = *model_.value(id);
      residency_.push_back(!value.kept               ? Residency::absent
                           : can_drop(value, device) ? Residency::resident
                                                     : Residency::fixed);
      if (residency_[id] == Residency::resident && !plan.graph.contains(*value.producer)) {
        problem.foreign.push_back(id);
      }
    }
    if (!plan.retain_graph) keep_small_shared_values(plan.graph, limit);
    add_demands(plan, footprints);
  }

  PlanningProblem problem;

  const Entry& entry(Id op) const { return *model_.entry(op); }
  const std::vector<std::uint64_t>& prefixes() const { return prefixes_; }
  Id op_of(const Entry& entry) const { return ops_[entry.slot]; }
  Start start(std::size_t limit) const { return {residency_, limit}; }

  /// Returns where a new plan begins when the pass has reached `demand`.
  Start start_at(std::size_t demand, const BackwardPlan& plan, std::size_t limit) const {
    Start start{residency_, limit, demand};
    for (Id id = 0; id < residency_.size(); ++id) {
      const Value* value = model_.value(id);
      const bool held =
          value != nullptr &&
          (value->kept || (plan.graph.contains(*value->producer) && plan.bytes[value->slot]));
      if (!held) start.residency[id] = Residency::absent;
      if (held && residency_[id] == Residency::absent) start.residency[id] = Residency::resident;
      if (held && !value->producer->recomputable()) start.residency[id] = Residency::fixed;
    }
    return start;
  }

  std::size_t resident_bytes(const Start& start) const {
    std::size_t bytes = 0;
    for (Id id = 0; id < residency_.size(); ++id) {
      if (start.residency[id] == Residency::resident) bytes += problem.graph.values[id].bytes;
    }
    return bytes;
  }

  /// Whether this pass could run a plan that was made for an earlier one.
  bool can_follow(const RecomputePlan& answer) const {
    std::vector<Residency> residency = residency_;
    bool possible = true;
    const auto read = [&](Id id) { possible = possible && residency[id] != Residency::absent; };
    auto recomputation = answer.recomputations.begin();
    for (std::size_t demand = 0; demand < problem.demands.size(); ++demand) {
      for (; recomputation != answer.recomputations.end() && recomputation->demand == demand;
           ++recomputation) {
        possible = possible && entry(recomputation->op).recomputable();
        problem.graph.for_each_input(recomputation->op, read);
        problem.graph.for_each_output(recomputation->op,
                                      [&](Id id) { residency[id] = Residency::resident; });
      }
      std::ranges::for_each(problem.reads_of(problem.demands[demand]), read);
    }
    return possible;
  }

  /// Turns a plan into steps. The tape drops every value that the planner was free to drop. The
  /// pass keeps its own reference to those that the plan uses, and frees each after its last use.
  Proposal proposal(const RecomputePlan& answer, const Start& start, const Graph& graph) const {
    Proposal proposal{{}, std::vector<bool>(graph.value_count()), {}};
    auto recomputation = answer.recomputations.begin();
    for (std::size_t demand = start.first_demand; demand < problem.demands.size(); ++demand) {
      for (; recomputation != answer.recomputations.end() && recomputation->demand == demand;
           ++recomputation) {
        proposal.steps.push_back({Step::Kind::recompute, model_.entry(recomputation->op)});
      }
      proposal.steps.push_back({Step::Kind::backward, model_.entry(problem.demands[demand].op)});
    }
    for (Id id = 0; id < residency_.size(); ++id) {
      if (start.residency[id] != Residency::resident) continue;
      Value& value = *model_.value(id);
      if (graph.contains(*value.producer)) {
        proposal.dropped[value.slot] = value.kept != nullptr;
      } else if (!std::ranges::binary_search(answer.kept, id)) {
        proposal.foreign_drops.push_back(&value);
      }
    }
    return proposal;
  }

  /// Makes the PlanCache's record of this pass. It must be called before the proposal drops
  /// anything.
  CachedPlan cache_entry(std::uint64_t hash, RecomputePlan answer, std::size_t limit) const {
    return {hash, problem, ideal_start(limit), std::move(answer)};
  }

  /// An upper bound on the pass's peak if the budget dropped and offloaded nothing, but for what
  /// checkpoints recompute.
  std::size_t bytes_without_dropping() const {
    std::size_t bytes = 0;
    for (const Demand& demand : problem.demands) bytes = std::max(bytes, demand.bytes_at_peak);
    const Start ideal = ideal_start(no_limit);
    for (Id id = 0; id < residency_.size(); ++id) {
      const Value& value = *model_.value(id);
      if (is_offloaded(value) || (ideal.residency[id] == Residency::resident && value.holds > 0)) {
        bytes += problem.graph.values[id].bytes;
      }
    }
    return bytes;
  }

  /// The start that the pass would have had if the budget had dropped nothing in forward. With
  /// `or_offloaded`, it has not offloaded anything either.
  Start ideal_start(std::size_t limit, bool or_offloaded = false) const {
    Start ideal = start(limit);
    for (Id id = 0; id < residency_.size(); ++id) {
      const Value& value = *model_.value(id);
      const bool left_to_budget = value.dropped_by ? value.dropped_by->of_budget
                                                   : value.producer->outermost_segment == nullptr;
      const bool had_a_holder = value.holds > 0 || value.claims > 0;
      if (residency_[id] == Residency::absent && left_to_budget && had_a_holder &&
          prefixes_[problem.graph.values[id].producer] != 0 && value.producer->recomputable()) {
        ideal.residency[id] = Residency::resident;
      }
      if (or_offloaded && is_offloaded(value) && value.producer->recomputable()) {
        ideal.residency[id] = Residency::resident;
      }
    }
    for (const Id id : small_shared_) ideal.residency[id] = Residency::fixed;
    return ideal;
  }

 private:
  static bool is_offloaded(const Value& value) {
    return value.kept && value.kept->page() != nullptr;
  }

  void add_entries(const Graph& graph, const RecordedTape& tape) {
    auto own = graph.entries().begin();
    const auto add = [&](const std::shared_ptr<Entry>& entry, std::uint64_t prefix) {
      model_.append(entry, problem.graph);
      prefixes_.push_back(prefix);
      if (graph.contains(*entry)) ops_.push_back(problem.graph.latest_op());
    };
    for (const RecordedTape::Record& record : tape.records()) {
      const std::shared_ptr<Entry> entry = record.entry.lock();
      if (!entry) continue;
      for (; own != graph.entries().end() && (*own)->sequence < entry->sequence; ++own)
        add(*own, 0);
      const bool is_own = own != graph.entries().end() && *own == entry;
      if (is_own) ++own;
      const bool may_matter = std::ranges::any_of(
          entry->outputs, [](const Value& value) { return value.holds > 0 || value.claims > 0; });
      if (is_own || may_matter) add(entry, is_own ? record.prefix : 0);
    }
    for (; own != graph.entries().end(); ++own) add(*own, 0);
  }

  /// If a side branch has saved a value, as `sqrt(loss)` does, dropping that value would keep all
  /// of the graph for its recomputation. So such values are made fixed, from the last one back,
  /// as far as they fit into 1/64 of the limit.
  void keep_small_shared_values(const Graph& graph, std::size_t limit) {
    std::vector<int> own_holds(graph.value_count());
    for (const std::shared_ptr<Entry>& entry : graph.entries()) {
      for (const Operand& input : entry->inputs) {
        if (input.holds_value) ++own_holds[input.value->slot];
      }
      for (int k = 0; k < entry->output_count(); ++k) {
        if (entry->saved.has_output(k)) ++own_holds[entry->outputs[k].slot];
      }
    }
    std::size_t allowance = limit / 64;
    for (const std::shared_ptr<Entry>& entry : graph.entries() | std::views::reverse) {
      for (const Value& value : entry->outputs) {
        const Id id = model_.id_of(value);
        if (value.holds == own_holds[value.slot] || value.bytes() > allowance) continue;
        if (residency_[id] == Residency::resident) residency_[id] = Residency::fixed;
        small_shared_.push_back(id);
        allowance -= value.bytes();
      }
    }
  }

  void add_demands(const BackwardPlan& plan, std::span<const Footprint> footprints) {
    SimulatedTape tape(plan.graph, *device_);
    std::size_t level = device_->thread_bytes() - resident_bytes(start(0));
    // A recomputation may read a fixed value after the tape has released it. Its bytes then stay
    // until its producer's backward.
    const auto stays_for_recompute = [&](const Value& value) {
      return residency_[model_.id_of(value)] == Residency::fixed && value.claims > 0;
    };
    for (const std::shared_ptr<Entry>& entry : plan.graph.entries()) {
      for (const Value& value : entry->outputs) {
        if (residency_[model_.id_of(value)] == Residency::resident) tape.drop(value);
        if (stays_for_recompute(value)) tape.add_pass_reference(value);
      }
    }
    for (const Step& step : plan.steps) {
      if (step.kind != Step::Kind::backward) continue;
      const Entry& entry = *step.entry;
      const auto first_read = static_cast<Id>(problem.reads.size());
      plan.graph.for_each_read(
          entry, [&](const Value& value) { problem.reads.push_back(model_.id_of(value)); });
      const Footprint& footprint = footprints[entry.slot];
      problem.demands.push_back({static_cast<Id>(entry.model_index), first_read,
                                 static_cast<Id>(problem.reads.size()) - first_read,
                                 level + footprint.before, level + footprint.peak});
      if (!plan.retain_graph) level -= tape.finish(entry);
      for (const Value& value : entry.outputs) {
        if (stays_for_recompute(value)) level -= tape.release_for_pass(value);
      }
    }
  }

  const CachingAllocator* device_;
  TapeModel model_;
  std::vector<Residency> residency_;
  std::vector<Id> small_shared_;
  std::vector<std::uint64_t> prefixes_;  // by op
  std::vector<Id> ops_;                  // by Entry::slot
};

}  // namespace retape::detail::budget
