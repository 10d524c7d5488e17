#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "retape/autograd/backward/graph.hpp"
#include "retape/autograd/diagnostics/anomaly.hpp"

namespace retape::detail {

/// The gradients under way in one sweep, and their passage through each entry.
class GradientFlow {
 public:
  /// With targets in the graph, or in a rehearsal, no leaf is touched: see `result()`.
  explicit GradientFlow(const Graph& graph)
      : graph_(&graph), into_leaves_(!graph.targets() && !rehearsing()) {
    gradients_.reserve(graph.value_count());
    for (const std::shared_ptr<Entry>& entry : graph.entries()) {
      for (const Value& output : entry->outputs) {
        gradients_.emplace_back(*output.type, MemoryKind::activation);
      }
    }
    if (const auto& targets = graph.targets()) {
      for (const Edge& target : *targets) expect(target);
    } else if (into_leaves_) {
      prepare_replicated_leaves();
    } else {
      add_stand_in_totals();
    }
  }

  void seed(const Edge& root, Array gradient) {
    if (graph_->wants(root)) total_of(root).add(std::move(gradient));
  }

  /// `bytes_of(value)` gives the storage of each value that the entry's backward reads.
  template <class BytesOf>
  void propagate(const Entry& entry, const BytesOf& bytes_of, bool detect) {
    const auto gradient_has_nan = [](const BackwardFrame::Port& port) {
      return port.gradient != nullptr && holds_nan(port.gradient->total());
    };
    const std::unique_ptr<Storage> workspace = allocate_workspace(*entry.operation, entry.inputs);
    frame_.workspace = workspace ? workspace->data() : nullptr;
    open_frame(entry, bytes_of);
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

  void finish() {
    // Outputs that are wanted for their own sake alone have no step.
    if (std::ranges::any_of(gradients_, &GradientSum::defined)) {
      for (const std::shared_ptr<Entry>& entry : graph_->entries()) hand_over_gradients(*entry);
    }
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

  /// A rehearsal's stand-ins for the totals that the sweep adds to.
  void add_stand_in_totals() {
    const auto stand_in = [this](const void* key, const GradientSum& real, const Shape& shape) {
      GradientSum& total = results_.try_emplace(key, real.type(), real.kind()).first->second;
      if (real.defined()) total.writable(shape);
    };
    for (const Leaf* leaf : graph_->leaves()) stand_in(leaf, leaf->gradient, leaf->shape);
    for (const std::shared_ptr<Entry>& entry : graph_->entries()) {
      for (const Value& output : entry->outputs) {
        if (output.retained) stand_in(&output, *output.retained, output.shape);
      }
    }
  }

  GradientSum& total_of(const Edge& edge) {
    if (const Value* output = output_of(edge)) return gradients_[output->slot];
    return into_leaves_ ? edge.leaf()->gradient : results_.at(edge.leaf());
  }

  void prepare_replicated_leaves() {
    std::unordered_set<const Leaf*> untouched;
    for (Leaf* leaf : graph_->leaves()) {
      if (!leaf->replicated || !leaf->trainable) continue;
      leaf->gradient.set_share(GradientSum::Share::stray);  // until a DataParallel says otherwise
      if (leaf->gradient.home().defined() && !leaf->gradient.defined()) untouched.insert(leaf);
    }
    for (const std::shared_ptr<Entry>& entry : graph_->entries() | std::views::reverse) {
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

  template <class BytesOf>
  void open_frame(const Entry& entry, const BytesOf& bytes_of) {
    const Reads reads = graph_->reads(entry);
    for (int i = 0; i < entry.input_count(); ++i) {
      const Operand& input = entry.inputs[i];
      const auto& bytes = input.value ? bytes_of(*input.value) : input.array.storage;
      frame_.inputs.push_back(
          {{reads.has_input(i) ? bytes : nullptr, input.array.layout, input.array.type},
           graph_->wants(input.edge) ? &total_of(input.edge) : nullptr});
    }
    for (int k = 0; k < entry.output_count(); ++k) {
      const Value& output = entry.outputs[k];
      frame_.outputs.push_back({{reads.has_output(k) ? bytes_of(output) : nullptr,
                                 Layout::contiguous(output.shape), output.type},
                                &gradients_[output.slot]});
    }
  }

  /// Frees the gradients of an entry's outputs, or gives them to whoever asked for them.
  void hand_over_gradients(const Entry& entry) {
    for (const Value& output : entry.outputs) {
      if (!gradients_[output.slot].defined()) continue;
      Array gradient = gradients_[output.slot].take();
      if (into_leaves_) {
        if (output.retained) output.retained->add(std::move(gradient));
      } else if (const auto found = results_.find(&output); found != results_.end()) {
        found->second.add(std::move(gradient));
      }
    }
  }

  /// Lets an update notice a parameter that trains beside its own, but that no list contains.
  void flag_unlisted_parameters() const {
    for (const std::shared_ptr<Entry>& entry : graph_->entries()) {
      for (const Operand& input : entry->inputs) {
        Leaf* suspect = input.edge.leaf();
        if (suspect == nullptr || !suspect->unlisted || !suspect->trainable) continue;
        const std::shared_ptr<Leaf> shared(input.edge.node, suspect);
        for (Leaf* leaf : graph_->leaves()) leaf->unlisted_peer = shared;
        return;
      }
    }
  }

  const Graph* graph_;
  std::vector<GradientSum> gradients_;  // by Value::slot
  std::unordered_map<const void*, GradientSum> results_;
  bool into_leaves_;
  BackwardFrame frame_;
};

}  // namespace retape::detail
