// Executes the steps of a BackwardPlan in order, and frees each value after its last use.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "retape/autograd/backward/backward_plan.hpp"
#include "retape/autograd/backward/gradient_backup.hpp"
#include "retape/autograd/backward/gradient_flow.hpp"
#include "retape/autograd/backward/transfers.hpp"
#include "retape/autograd/tape/record.hpp"

namespace retape::detail {

class BackwardPass {
 public:
  /// With `targets`, their gradients are collected for `result()` and no leaf is touched.
  BackwardPass(const Seed& seed, std::optional<std::span<const Edge>> targets,
               const BackwardOptions& options)
      : BackwardPass(plan_from(seed, targets, options)) {}

  explicit BackwardPass(BackwardPlan plan) : plan_(std::move(plan)) {
    if (Pager* pager = Pager::streaming(); pager != nullptr && block_use.depth == 0) {
      pager->end_forward();
      plan_.steps = with_transfers(plan_.graph, plan_.steps, *pager);
    }
    plan_.reference_needed_values();
  }

  const Graph& graph() const { return plan_.graph; }

  /// Appends the steps that `run` has run, in a form that outlives their tape.
  void describe(Schedule& schedule) const {
    for (const Step& step : plan_.steps) step.describe(schedule);
  }

  /// Runs the steps, and calls `after_step` after each. If a step throws, the gradients are marked
  /// as partial, or put back if the plan was tentative.
  void run(const std::function<void()>& after_step = {}) {
    const bool into_leaves = !plan_.graph.targets() && !rehearsing();
    const bool tentative = plan_.tentative();
    if (into_leaves) plan_.graph.refuse_leftover_gradients();
    GradientBackup backup;
    if (tentative) backup.add_all_of(plan_.graph);
    try {
      run_steps(after_step);
    } catch (...) {
      backup.restore();
      if (into_leaves && !tentative) mark_gradients_partial();
      throw;
    }
  }

  /// Returns a target's gradient, which is undefined if the roots do not depend on it.
  const Array& result(const Edge& target) const { return flow_.value().result(target); }

 private:
  static BackwardPlan plan_from(const Seed& seed, std::optional<std::span<const Edge>> targets,
                                const BackwardOptions& options) {
    BackwardPlan plan({&seed.root, 1}, targets);
    plan.complete(seed, options.retain_graph);
    return plan;
  }

  /// The leaves that the pass did not reach are marked too, since they lack their terms.
  void mark_gradients_partial() const {
    for (Leaf* leaf : plan_.graph.leaves()) {
      if (leaf->trainable) leaf->gradient.add_flaw(GradientSum::Flaw::partial);
    }
  }

  void run_steps(const std::function<void()>& after_step) {
    const NoGrad no_grad;
    const bool detect = detecting_anomalies;
    const ScopedValue quiet(detecting_anomalies, false);
    BackwardSupervisor* const supervisor = plan_.supervisor.get();

    const auto begin_step = [&] {
      if (supervisor != nullptr && plan_.position < plan_.steps.size())
        supervisor->before_step(plan_);
    };

    GradientFlow& flow = flow_.emplace(plan_.graph, detect);
    begin_step();  // before the seed, since a hook on the root may allocate
    flow.seed(plan_.seed);
    while (plan_.position < plan_.steps.size()) {
      execute(Step(plan_.steps[plan_.position]), flow);  // a budget may replace the list meanwhile
      plan_.free_after_step();
      if (supervisor != nullptr) supervisor->after_step(plan_);
      if (after_step) after_step();
      ++plan_.position;
      begin_step();
    }
    flow.finish();
    if (supervisor != nullptr) supervisor->finish();
    plan_.supervisor.reset();
    if (Pager::active != nullptr && !on_private_tape) Pager::active->end_forward();
  }

  void execute(const Step& step, GradientFlow& flow) {
    switch (step.kind) {
      case Step::Kind::recompute:
        return recompute(*step.entry);
      case Step::Kind::backward:
        return propagate(flow, *step.entry);
      case Step::Kind::side: {
        const OutsideBudget uncounted;
        step.side->run();
        return safe_point();
      }
    }
  }

  void recompute(const Entry& entry) {
    const TracedOp event = traced(*entry.operation, "recompute", entry.origin);
    std::vector<Operand> inputs = entry.inputs;
    for (Operand& input : inputs) {
      if (input.value) input.array.storage = plan_.bytes[input.value->slot];
      // A kernel would mistake a null pointer for an omitted input, and compute wrong numbers.
      require(input.array.defined() || input.array.type == nullptr, entry.operation->name(),
              "the schedule recomputes it after one of its inputs was freed");
    }
    std::vector<Array> outputs;
    for (const Value& output : entry.outputs) {
      outputs.push_back(allocate_output(entry.operation->name(), *output.type, output.shape));
      plan_.store(output, outputs.back().storage);
    }
    compute(*entry.operation, inputs, outputs);
  }

  void propagate(GradientFlow& flow, Entry& entry) {
    const TracedOp event = traced(*entry.operation, "backward", entry.origin);
    const UsingBlocks using_blocks(Writes::no_inputs);
    flow.propagate(entry,
                   [this](const Value& value) -> const auto& { return plan_.bytes[value.slot]; });
    if (!plan_.retain_graph) entry.finish();
  }

  BackwardPlan plan_;
  std::optional<GradientFlow> flow_;
};

}  // namespace retape::detail
