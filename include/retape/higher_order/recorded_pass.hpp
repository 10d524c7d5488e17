// A backward pass that is recorded on the tape, for `create_graph`. To a budget it is a part of
// forward. It frees no saved value, and changes no leaf.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "retape/autograd/backward/graph.hpp"
#include "retape/higher_order/restored_values.hpp"
#include "retape/higher_order/rules/elementwise.hpp"

namespace retape::detail::higher {

class RecordedPass {
 public:
  /// The plan is copied from the graph, since an op's backward may run a pass of its own, which
  /// renumbers the entries.
  RecordedPass(std::span<const Edge> roots, std::span<const Edge> targets) {
    const Graph graph(roots, targets);
    for (const std::shared_ptr<Entry>& entry : graph.entries()) {
      Step step{entry, graph.reads(*entry), {}};
      for (const Operand& input : entry->inputs) {
        step.wanted.push_back(graph.runs_backward(*entry) && graph.wants(input.edge));
      }
      steps_.push_back(std::move(step));
    }
    for (const Edge& target : targets) {
      const Entry* const entry = entry_of(target);
      if (entry == nullptr || graph.contains(*entry)) results_.try_emplace(key_of(target));
    }
    for (Leaf* const leaf : graph.leaves()) {
      if (results_.contains(leaf)) leaves_.push_back(leaf);
    }
  }

  /// Returns each target's gradient in the wide type, or an undefined tensor if it is unused.
  Variables run(std::span<const Edge> roots, std::span<const Variable> seeds,
                std::span<const Edge> targets) && {
    const ScopedValue recording(grad_enabled, true);
    const ScopedValue origin(current_origin(), {});
    const bool is_outermost = OpenSegment::innermost() == nullptr && !on_private_tape;
    if (is_outermost) ++current_phase;
    for (std::size_t k = 0; k < roots.size(); ++k) add(roots[k], seeds[k]);
    for (std::size_t position = steps_.size(); position-- > 0;) {
      if (is_outermost) follow_segments(position);
      propagate(steps_[position]);
      restored_.pass(*steps_[position].entry);
    }
    if (segment_) segment_->close();
    segment_.reset();
    for (Leaf* const leaf : leaves_) {
      finish(leaf, leaf->hooks, {&leaf->gradient.type(), leaf->shape});
    }
    Variables results;
    for (const Edge& target : targets) {
      const auto found = results_.find(key_of(target));
      results.push_back(found != results_.end() ? found->second : Variable());
    }
    return results;
  }

 private:
  struct Step {
    std::shared_ptr<Entry> entry;
    Reads reads;
    std::vector<bool> wanted;
  };

  static const void* key_of(const Edge& edge) {
    const void* const output = output_of(edge);
    return output != nullptr ? output : edge.leaf();
  }

  static const ArrayType& gradient_type(const Edge& edge) {
    const Value* const output = output_of(edge);
    return output != nullptr ? *output->type : edge.leaf()->gradient.type();
  }

  void add(const Edge& edge, Variable term) {
    Variable& total = totals_[key_of(edge)];
    total = sum_of(std::move(total), std::move(term), gradient_type(edge));
  }

  /// Returns a tensor's whole gradient, after its hooks, and notes it if the tensor is a target. A
  /// target that the rules gave no term gets zeros, as it would in an ordinary pass.
  Variable finish(const void* key, const std::shared_ptr<GradientHooks>& hooks, const Form& form) {
    Variable total;
    if (auto found = totals_.extract(key)) total = std::move(found.mapped());
    if (total.array.defined() && has_hooks(hooks)) {
      Variable replaced = run_hooks(*hooks, widened(total), 1, detecting_anomalies);
      if (replaced.array.defined()) total = converted(std::move(replaced), *form.type);
    }
    if (const auto result = results_.find(key); result != results_.end()) {
      result->second =
          total.array.defined() ? widened(total) : zeros({&form.type->widened(), form.shape});
    }
    return total;
  }

  /// The backward of a checkpointed segment is recorded as a segment too.
  void follow_segments(std::size_t position) {
    const Entry& entry = *steps_[position].entry;
    if (entry.operation->is_view() || entry.outermost_segment == followed_) return;
    if (segment_) segment_->close();
    segment_.reset();
    followed_ = entry.outermost_segment;
    if (followed_ == nullptr) return;
    for (const Step& step : std::span(steps_).first(position + 1) | std::views::reverse) {
      if (step.entry->operation->is_view()) continue;
      if (step.entry->outermost_segment != followed_) return;
      for (const Value& output : step.entry->outputs) {
        std::shared_ptr<const Segment> outer = output.dropped_by;
        if (!outer || outer->of_budget) continue;
        while (outer->enclosing) outer = outer->enclosing;
        segment_.emplace(KeepPolicy(), std::move(outer));
        return;
      }
    }
  }

  void propagate(const Step& planned) {
    Entry& entry = *planned.entry;
    RecordedStep step{{entry.operation->name(), planned.reads}, entry.operation};
    bool has_gradient = false;
    for (int k = 0; k < entry.output_count(); ++k) {
      Value& output = entry.outputs[k];
      const Form form{output.type, output.shape};
      step.outputs.push_back({{form.without_bytes(), {planned.entry, k}, {planned.entry, &output}},
                              finish(&output, output.hooks, form)});
      has_gradient = has_gradient || step.outputs.back().gradient.array.defined();
    }
    if (!has_gradient || std::ranges::count(planned.wanted, true) == 0) return;
    for (int i = 0; i < entry.input_count(); ++i) {
      const Variable& input = entry.inputs[i];
      step.inputs.push_back({input, planned.wanted[i] ? &gradient_type(input.edge) : nullptr});
    }
    step.fetch = [this](Value& value) { return restored_.bytes_of(value); };
    current_origin() = entry.origin;

    differentiate(step);
    for (int k = 0; k < entry.output_count(); ++k) {
      const TensorFrame::Output& output = step.outputs[k];
      Value& value = entry.outputs[k];
      if (value.in_own_backward && output.gradient.array.defined() && !output.asked)
        refuse_ignored_gradient(step.op, k);
      value.in_own_backward = value.in_own_backward || output.was_read;
    }
    step.outputs.clear();
    for (auto& [input, term] : step.terms) add(entry.inputs[input].edge, std::move(term));
  }

  static void differentiate(RecordedStep& step) {
    const Operation& operation = *step.operation;
    if (operation.differentiate(step)) return;
    if (const auto* const map = dynamic_cast<const UntypedMap*>(&operation))
      return formula_rule(step, *map);
    const auto rule = rules().find(*operation.identity().type);
    if (rule != rules().end()) return rule->second(step);
    Kernels::of(*step.outputs.front().tensor.array.type);  // it throws if the device is the cause
    fail(step.op,
         "create_graph cannot go through this op, since it has no differentiable_backward");
  }

  std::vector<Step> steps_;
  std::vector<Leaf*> leaves_;  // the targets that the roots depend on
  std::unordered_map<const void*, Variable> totals_;
  std::unordered_map<const void*, Variable> results_;
  RestoredValues restored_;
  const Segment* followed_ = nullptr;  // only compared
  std::optional<OpenSegment> segment_;
};

inline Variables recorded_gradients(std::span<const Edge> roots, std::span<const Variable> seeds,
                                    std::span<const Edge> targets) {
  return RecordedPass(roots, targets).run(roots, seeds, targets);
}

}  // namespace retape::detail::higher
