// Plans one backward pass within a budget, and plans the rest of it anew if a step allocates more
// than was foreseen.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "retape/autograd/budget/backward_model.hpp"
#include "retape/autograd/budget/budget_error.hpp"
#include "retape/autograd/budget/budget_state.hpp"

namespace retape::detail::budget {

class BudgetedBackward {
 public:
  BudgetedBackward(std::shared_ptr<BudgetState> state, BackwardPlan& plan, CachingAllocator& device)
      : state_(std::move(state)),
        outer_(state_->backward),
        device_(&device),
        tentative_(detecting_anomalies),
        keys_(plan.graph.entries().size()),
        footprints_(with_measured_rises(plan, rehearse(plan, device))),
        model_(plan, state_->tape, footprints_, device, state_->limit) {
    Proposal proposal{plan.steps, {}, {}};
    std::optional<Forecast> fitting;
    if (plan.steps.empty()) fitting = Forecast{device.thread_bytes(), 0};
    if (!fitting && !budget_dropped_some(plan.graph))
      fitting = forecast_within_limit(plan, proposal);
    if (!fitting) fitting = propose(plan, proposal);
    const std::size_t bytes = device.thread_bytes();
    adopt(plan, std::move(proposal));
    state_->log.begin_backward(plan, *fitting, state_->limit, bytes);
  }

  BudgetedBackward(const BudgetedBackward&) = delete;
  BudgetedBackward& operator=(const BudgetedBackward&) = delete;
  ~BudgetedBackward() { state_->backward = outer_; }

  /// True if some step's memory is a guess: a step could be neither rehearsed nor looked up, or
  /// DetectAnomaly is on, whose checks a rehearsal leaves out.
  bool tentative() const { return tentative_; }

  void before_step(BackwardPlan& plan) {
    plan_ = &plan;
    level_ = device_->thread_bytes();
    const Step& step = plan.steps[plan.position];
    if (step.kind == Step::Kind::recompute &&
        level_ + model_.problem.graph.working_bytes(model_.op_of(*step.entry)) > state_->limit) {
      replan(0);
      level_ = device_->thread_bytes();
    }
    state_->log.reach(level_);
    state_->backward = this;
  }

  void after_step(const BackwardPlan& plan) {
    state_->backward = outer_;
    const Step& step = plan.steps[plan.position];
    if (step.kind == Step::Kind::side) return;
    const bool backward = step.kind == Step::Kind::backward;
    record_scratch(step, true);
    rise_ = 0;
    demand_ += backward ? 1 : 0;
    state_->log.end_op(backward ? StepLog::Pass::backward : StepLog::Pass::recompute, *step.entry,
                       0);
  }

  void finish() {
    state_->log.end_backward(device_->stats());
    state_->tape.prune();
  }

  /// Makes room for the current step to bring the thread's total to `wanted` bytes, or throws.
  /// Returns false if the allocation is on another device.
  bool admit(const CachingAllocator& allocator, std::size_t wanted) {
    if (&allocator != device_) return false;
    rise_ = std::max(rise_, wanted - std::min(wanted, level_));
    const Step step = plan_->steps[plan_->position];
    if (wanted <= state_->limit) return true;
    record_scratch(step, false);
    const std::size_t before = device_->thread_bytes();
    if (step.kind == Step::Kind::backward) replan(rise_);
    const std::size_t freed = before - device_->thread_bytes();
    level_ -= freed;
    if (wanted - freed <= state_->limit || state_->grow(wanted - freed)) return true;
    state_->refuse({step.entry != nullptr
                        ? describe(*step.entry, step.kind == Step::Kind::recompute, plan_->graph)
                        : "the seed of a backward pass",
                    wanted - freed, state_->limit, "that is more than it took before"});
  }

 private:
  static std::string describe(const Entry& entry, bool in_recompute, const Graph& graph) {
    const bool hooked = !in_recompute && graph.calls_hooks(entry);
    return join(in_recompute ? "recomputing op '" : "the backward of op '", entry.operation->name(),
                "' ", entry.origin.description(), hooked ? ", with a gradient hook," : "");
  }

  static bool budget_dropped_some(const Graph& graph) {
    return std::ranges::any_of(graph.entries(), [](const std::shared_ptr<Entry>& entry) {
      return std::ranges::any_of(entry->outputs, [](const Value& value) {
        return value.dropped_by && value.dropped_by->of_budget;
      });
    });
  }

  /// Raises the rehearsed peaks to what was measured in earlier passes, for the steps that a
  /// rehearsal cannot run: those of some users' ops, and those that call a hook. A step that was
  /// never measured to its end makes the pass tentative.
  std::vector<Footprint> with_measured_rises(const BackwardPlan& plan,
                                             std::vector<Footprint> footprints) {
    for (const Step& step : plan.steps) {
      if (step.kind != Step::Kind::backward) continue;
      const bool hooked = plan.graph.calls_hooks(*step.entry);
      if (!hooked && step.entry->operation->rehearsable()) continue;
      Footprint& footprint = footprints[step.entry->slot];
      // What an op takes also depends on the gradients that it meets, which the rehearsal saw.
      const std::uint64_t key = hash_combine(hash_combine(hash_of(*step.entry), hooked ? 1 : 0),
                                             footprint.peak - footprint.before);
      keys_[step.entry->slot] = key;
      const MeasuredScratch::Measurement measured = state_->measured_scratch.of(key);
      tentative_ = tentative_ || !measured.complete;
      footprint.peak = std::max(footprint.peak, footprint.before + measured.bytes);
    }
    return footprints;
  }

  void record_scratch(const Step& step, bool complete) const {
    if (step.kind != Step::Kind::backward || !keys_[step.entry->slot]) return;
    state_->measured_scratch.record(*keys_[step.entry->slot], {rise_, complete});
  }

  std::optional<Forecast> forecast_within_limit(const BackwardPlan& plan,
                                                const Proposal& proposal) const {
    const Forecast result = forecast(plan, proposal, footprints_, *device_);
    return result.peak <= state_->limit ? std::optional(result) : std::nullopt;
  }

  /// Sets `proposal` to a cached plan if one fits, and otherwise to a new one.
  Forecast propose(const BackwardPlan& plan, Proposal& proposal) {
    Start start = model_.start(state_->limit);
    const std::uint64_t hash = hash_of(model_.problem);
    CachedPlan* cached = state_->plan_cache.find(hash);
    if (cached != nullptr && !cached->suits(model_.problem, start.limit)) cached = nullptr;
    if (cached != nullptr) {
      cached->set_prefixes(model_.prefixes());
      for (const RecomputePlan& earlier : cached->plans()) {
        if (!model_.can_follow(earlier)) continue;
        proposal = model_.proposal(earlier, start, plan.graph);
        if (const auto result = forecast_within_limit(plan, proposal)) return *result;
      }
    }

    RecomputePlan answer = solve(start, plan.graph);
    proposal = model_.proposal(answer, start, plan.graph);
    if (cached != nullptr) {
      cached->add_second_best(std::move(answer));
    } else {
      state_->plan_cache.add(model_.cache_entry(hash, std::move(answer), start.limit))
          .set_prefixes(model_.prefixes());
    }
    return forecast(plan, proposal, footprints_, *device_);
  }

  /// Under a MemoryLimit, this may raise the limit of `start`.
  RecomputePlan solve(Start& start, const Graph& graph) const {
    const PlanningProblem& problem = model_.problem;
    if (auto answer = Search(problem, start).run(effort_for(problem.graph, false))) return *answer;
    const auto [needed, shortfall] = limit_that_suffices(problem, start);
    if (state_->grow(needed)) {
      start.limit = needed;
      return Search(problem, start).run(0).value();
    }
    state_->refuse(
        {describe(model_.entry(shortfall.op), shortfall.in_recompute, graph), needed, start.limit,
         shortfall.bytes > 0
             ? "all that can be recomputed is dropped by then"
             : join("with less, recomputation costs over ", max_forward_passes, " forward passes")},
        true);
  }

  /// Replaces the plan's steps from its position on, and drops what the proposal drops. Side
  /// steps keep their places among the backward steps.
  void adopt(BackwardPlan& plan, Proposal proposal) const {
    std::vector<Step> steps(plan.steps.begin(),
                            plan.steps.begin() + static_cast<std::ptrdiff_t>(plan.position));
    auto next = proposal.steps.begin();
    for (const Step& old : std::span(plan.steps).subspan(plan.position)) {
      if (old.kind == Step::Kind::side) steps.push_back(old);
      if (old.kind != Step::Kind::backward) continue;
      for (; next->kind == Step::Kind::recompute; ++next) steps.push_back(*next);
      steps.push_back(*next++);
    }
    plan.steps = std::move(steps);

    for (const std::shared_ptr<Entry>& entry : plan.graph.entries()) {
      for (Value& value : entry->outputs) {
        if (proposal.dropped.empty() || !proposal.dropped[value.slot]) continue;
        plan.bytes[value.slot] = value.kept;
        state_->tape.drop(value);
      }
    }
    for (Value* value : proposal.foreign_drops) state_->tape.drop(*value);
    plan.reference_needed_values();
  }

  /// Plans the remaining steps anew. A `rise` is what the current step has turned out to allocate,
  /// and the same is then expected of all steps with the same op and shapes.
  void replan(std::size_t rise) {
    Start start = model_.start_at(demand_, *plan_, state_->limit);
    const std::span<Demand> rest = std::span(model_.problem.demands).subspan(demand_);
    const std::size_t undroppable = level_ - model_.resident_bytes(start);
    const std::size_t surprise = undroppable - std::min(undroppable, rest.front().bytes_before);
    const std::uint64_t kind = hash_of(model_.entry(rest.front().op));
    for (Demand& demand : rest) {
      demand.bytes_before += surprise;
      demand.bytes_at_peak += surprise;
      if (rise == 0 || hash_of(model_.entry(demand.op)) != kind) continue;
      demand.bytes_at_peak = std::max(demand.bytes_at_peak, demand.bytes_before + rise);
    }
    const RecomputePlan answer = solve(start, plan_->graph);
    adopt(*plan_, model_.proposal(answer, start, plan_->graph));
  }

  std::shared_ptr<BudgetState> state_;
  BudgetedBackward* outer_;
  CachingAllocator* device_;
  bool tentative_;
  std::vector<std::optional<std::uint64_t>> keys_;  // for MeasuredScratch, by Entry::slot
  std::vector<Footprint> footprints_;
  BackwardModel model_;
  BackwardPlan* plan_ = nullptr;
  std::size_t demand_ = 0;  // the backward step that runs, or comes next
  std::size_t level_ = 0;   // the bytes before the step under way
  std::size_t rise_ = 0;    // the most that this step has added to them
};

}  // namespace retape::detail::budget
