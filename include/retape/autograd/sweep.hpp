#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "retape/autograd/lifetimes.hpp"
#include "retape/autograd/record.hpp"
#include "retape/autograd/replay_planner.hpp"

namespace retape {

struct BackwardOptions {
  /// Keeps the saved values, so that backward can go through the same entries again.
  bool retain_graph = false;
  /// Gradients of gradients are not supported: `true` throws.
  bool create_graph = false;
};

namespace detail {

inline void check_options(const BackwardOptions& options) {
  require(!options.create_graph, "backward", "gradients of gradients are not supported");
}

/// What one backward pass is going to do. Making it changes nothing.
struct SweepPlan {
  SweepPlan(std::span<const Edge> roots, std::optional<std::span<const Edge>> targets)
      : graph(roots, targets), steps(ReplayPlanner(graph).steps()) {}

  Graph graph;
  std::vector<Step> steps;
};

/// Executes the steps of one backward pass, as written.
class Sweep {
 public:
  /// With `targets`, their gradients are collected for `result()` and no leaf is touched.
  Sweep(std::span<const Edge> roots, std::optional<std::span<const Edge>> targets,
        const BackwardOptions& options)
      : Sweep(SweepPlan(roots, targets), targets, options) {}

  Sweep(SweepPlan plan, std::optional<std::span<const Edge>> targets,
        const BackwardOptions& options)
      : graph_(std::move(plan.graph)),
        steps_(std::move(plan.steps)),
        lifetimes_(graph_, steps_),
        bytes_(graph_.value_count()),
        gradients_(graph_.value_count()),
        into_leaves_(!targets),
        retain_graph_(options.retain_graph) {
    check_options(options);
    for (const Value* value : lifetimes_.borrowed()) {
      require(value->kept != nullptr, value->producer->operation->name(),
              "the schedule reads its result, which is neither kept nor recomputed");
      bytes_[value->slot] = value->kept;
    }
    for (const std::shared_ptr<Entry>& entry : graph_.entries()) {
      for (const Value& output : entry->outputs) {
        gradients_[output.slot] = {*output.type, MemoryKind::activation};
      }
    }
    for (const Edge& target : targets.value_or(std::span<const Edge>{})) expect(target);
  }

  const Graph& graph() const { return graph_; }

  void seed(const Edge& root, Array gradient) {
    if (graph_.wants(root)) total_of(root).add(std::move(gradient));
  }

  /// `after_step` is called after every step, and is all that a bucket step does.
  void run(const std::function<void(const Step&)>& after_step = {}) {
    const NoGrad no_grad;
    const bool detect = detecting_anomalies;
    const ScopedValue quiet(detecting_anomalies, false);

    if (into_leaves_) prepare_replicated_leaves();
    for (std::size_t position = 0; position < steps_.size(); ++position) {
      const Step& step = steps_[position];
      if (step.kind == Step::Kind::recompute) {
        recompute(*step.entry);
      } else if (step.kind == Step::Kind::backward) {
        propagate(*step.entry, detect);
        if (!retain_graph_) step.entry->finish();
      }
      for (const std::size_t slot : lifetimes_.freed_after(position)) bytes_[slot].reset();
      if (after_step) after_step(step);
    }
    // Outputs that are wanted for their own sake alone have no step.
    for (const std::shared_ptr<Entry>& entry : graph_.entries()) hand_over_gradients(*entry);
    if (into_leaves_) flag_unlisted_parameters();
  }

  /// A target's gradient; undefined if the roots do not depend on it.
  const Array& result(const Edge& target) const { return results_.at(key_of(target)).total(); }

 private:
  static const void* key_of(const Edge& edge) {
    const void* output = output_of(edge);
    return output != nullptr ? output : edge.leaf();
  }

  void expect(const Edge& target) {
    const Value* output = output_of(target);
    const ArrayType& type =
        output != nullptr ? output->type->widened() : target.leaf()->gradient.type();
    results_.try_emplace(key_of(target), type, MemoryKind::gradient);
  }

  GradientSum& total_of(const Edge& edge) {
    if (const Value* output = output_of(edge)) return gradients_[output->slot];
    return into_leaves_ ? edge.leaf()->gradient : results_.at(edge.leaf());
  }

  void prepare_replicated_leaves() {
    std::unordered_set<const Leaf*> untouched;
    for (Leaf* leaf : graph_.leaves()) {
      if (!leaf->replicated || !leaf->trainable) continue;
      leaf->gradient.set_share(GradientSum::Share::stray);  // until a DataParallel says otherwise
      if (leaf->gradient.home().defined() && !leaf->gradient.defined()) untouched.insert(leaf);
    }
    for (const std::shared_ptr<Entry>& entry : graph_.entries() | std::views::reverse) {
      if (untouched.empty()) break;
      for (const Operand& input : entry->inputs) {
        if (untouched.erase(input.edge.leaf()) > 0) share_home(*input.edge.leaf(), *entry);
      }
    }
  }

  /// If a leaf's first term comes through a reshape, as a 1x1 convolution's does, that view's
  /// gradient is summed in the leaf's home, so that it needs no copy either.
  void share_home(const Leaf& leaf, const Entry& first_use) {
    if (!first_use.operation->only_reshapes()) return;
    const Value& view = first_use.outputs.front();
    if (view.retained || *view.type != leaf.gradient.type()) return;
    const Array& home = leaf.gradient.home();
    gradients_[view.slot].set_home(home.viewed(Layout::contiguous(view.shape, home.layout.offset)));
  }

  void recompute(const Entry& entry) {
    const TracedOp event = traced(*entry.operation, "recompute", entry.origin);
    std::vector<Operand> inputs = entry.inputs;
    for (Operand& input : inputs) {
      if (input.value) input.array.storage = bytes_[input.value->slot];
      // Kernels take a null input for an absent one, and would go on with wrong numbers.
      require(input.array.defined() || input.array.type == nullptr, entry.operation->name(),
              "the schedule replays it after one of its inputs was freed");
    }
    std::vector<Array> outputs;
    for (const Value& output : entry.outputs) {
      outputs.push_back(Array::allocate(*output.type, output.shape));
      bytes_[output.slot] = outputs.back().storage;
    }
    compute(*entry.operation, inputs, outputs);
  }

  void propagate(const Entry& entry, bool detect) {
    const TracedOp event = traced(*entry.operation, "backward", entry.origin);
    const auto gradient_has_nan = [](const BackwardFrame::Port& port) {
      return port.gradient != nullptr && holds_nan(port.gradient->total());
    };
    const std::unique_ptr<Storage> workspace = allocate_workspace(*entry.operation, entry.inputs);
    frame_.workspace = workspace ? workspace->data() : nullptr;
    open_frame(entry);
    const bool inherited = detect && (std::ranges::any_of(frame_.outputs, gradient_has_nan) ||
                                      std::ranges::any_of(frame_.inputs, gradient_has_nan));

    entry.operation->backward(frame_);
    for (int i = 0; i < entry.input_count(); ++i) {
      const BackwardFrame::Port& port = frame_.inputs[i];
      require(port.served || port.gradient == nullptr, entry.operation->name(),
              "backward gave no gradient to input ", i, ", which needs one");
    }
    hand_over_gradients(entry);
    for (auto& [input, term] : frame_.terms) frame_.inputs[input].gradient->add(std::move(term));
    if (detect && std::ranges::any_of(frame_.inputs, gradient_has_nan)) {
      report_nan(entry.operation->name(), entry.origin, "backward", inherited);
    }

    frame_.inputs.clear();
    frame_.outputs.clear();
    frame_.terms.clear();
  }

  void open_frame(const Entry& entry) {
    const Reads reads = graph_.reads(entry);
    for (int i = 0; i < entry.input_count(); ++i) {
      const Operand& input = entry.inputs[i];
      const auto& bytes = input.value ? bytes_[input.value->slot] : input.array.storage;
      frame_.inputs.push_back(
          {{reads.has_input(i) ? bytes : nullptr, input.array.layout, input.array.type},
           graph_.wants(input.edge) ? &total_of(input.edge) : nullptr});
    }
    for (int k = 0; k < entry.output_count(); ++k) {
      const Value& output = entry.outputs[k];
      frame_.outputs.push_back({{reads.has_output(k) ? bytes_[output.slot] : nullptr,
                                 Layout::contiguous(output.shape), output.type},
                                &gradients_[output.slot]});
    }
  }

  /// Frees the gradients of an entry's outputs, or gives them to whoever asked for them.
  void hand_over_gradients(const Entry& entry) {
    for (const Value& output : entry.outputs) {
      Array gradient = gradients_[output.slot].take();
      if (!gradient.defined()) continue;
      if (into_leaves_) {
        if (output.retained) output.retained->add(std::move(gradient));
      } else if (const auto found = results_.find(&output); found != results_.end()) {
        found->second.add(std::move(gradient));
      }
    }
  }

  /// Lets an optimizer notice a parameter that trains beside its own, but that no list contains.
  void flag_unlisted_parameters() const {
    for (const std::shared_ptr<Entry>& entry : graph_.entries()) {
      for (const Operand& input : entry->inputs) {
        Leaf* suspect = input.edge.leaf();
        if (suspect == nullptr || !suspect->unlisted || !suspect->trainable) continue;
        const std::shared_ptr<Leaf> shared(input.edge.node, suspect);
        for (Leaf* leaf : graph_.leaves()) leaf->unlisted_peer = shared;
        return;
      }
    }
  }

  Graph graph_;
  std::vector<Step> steps_;
  Lifetimes lifetimes_;
  std::vector<std::shared_ptr<Storage>> bytes_;  // by Value::slot, as is the next
  std::vector<GradientSum> gradients_;
  std::unordered_map<const void*, GradientSum> results_;
  bool into_leaves_;
  bool retain_graph_;
  BackwardFrame frame_;
};

}  // namespace detail
}  // namespace retape
