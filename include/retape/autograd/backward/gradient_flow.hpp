// The gradients that are under way in one backward pass. GradientFlow runs each op's backward, sums
// the terms, calls the hooks, and gives the results to the leaves or to the caller.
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
#include "retape/autograd/backward/options.hpp"
#include "retape/autograd/diagnostics/anomaly.hpp"
#include "retape/autograd/tape/tensor_frame.hpp"

namespace retape::detail {

class GradientFlow {
 public:
  /// With targets in the graph, or in a rehearsal, no leaf is touched: see `result()`. With
  /// `detect`, the first op or hook that yields a NaN throws.
  GradientFlow(const Graph& graph, bool detect)
      : graph_(&graph), into_leaves_(!graph.targets() && !rehearsing()), detect_(detect) {
    gradients_.reserve(graph.value_count());
    for (const std::shared_ptr<Entry>& entry : graph.entries()) {
      for (const Value& output : entry->outputs) {
        gradients_.emplace_back(*output.type, MemoryKind::activation);
      }
    }
    for (const auto& [leaf, last_entry] : graph.hooked_leaves()) {
      before_hooks_.try_emplace(leaf, leaf->gradient.type(), MemoryKind::gradient);
    }
    if (const auto& targets = graph.targets()) {
      for (const Edge& target : *targets) expect(target);
    } else if (into_leaves_) {
      prepare_replicated_leaves();
    } else {
      add_stand_in_totals();
    }
  }

  void seed(const Seed& seed) {
    weight_ = seed.weight;
    if (!seed.gradient.defined() || !graph_->wants(seed.root)) return;
    total_of(seed.root).add(seed.gradient);
    const auto hooked = graph_->hooked_leaves().find(seed.root.leaf());
    if (hooked != graph_->hooked_leaves().end() && hooked->second == nullptr) {
      run_leaf_hooks(*seed.root.leaf());
    }
  }

  /// Runs the entry's backward. `bytes_of(value)` gives the storage of each value that it reads.
  template <class BytesOf>
  void propagate(const Entry& entry, const BytesOf& bytes_of) {
    const auto gradient_has_nan = [](const BackwardFrame::Port& port) {
      return port.gradient != nullptr && has_nan(port.gradient->total());
    };
    run_output_hooks(entry);
    const std::unique_ptr<Storage> workspace = allocate_workspace(*entry.operation, entry.inputs);
    frame_.workspace = workspace ? workspace->data() : nullptr;
    open_frame(entry, bytes_of);
    const bool inherited = detect_ && (std::ranges::any_of(frame_.outputs, gradient_has_nan) ||
                                       std::ranges::any_of(frame_.inputs, gradient_has_nan));

    entry.operation->backward(frame_);
    for (int i = 0; i < entry.input_count(); ++i) {
      const BackwardFrame::Port& port = frame_.inputs[i];
      require(port.served || port.gradient == nullptr, entry.operation->name(),
              "backward gave no gradient to input ", i, ", which needs one");
    }
    for (int k = 0; k < entry.output_count(); ++k) {
      const BackwardFrame::Port& port = frame_.outputs[k];
      if (entry.outputs[k].in_own_backward && port.gradient->defined() && !port.asked)
        refuse_ignored_gradient(entry.operation->name(), k);
    }
    hand_over_gradients(entry);
    for (auto& [input, term] : frame_.terms) frame_.inputs[input].gradient->add(std::move(term));
    if (detect_ && std::ranges::any_of(frame_.inputs, gradient_has_nan)) {
      report_nan(entry.operation->name(), entry.origin, "backward", inherited);
    }

    frame_.inputs.clear();
    frame_.outputs.clear();
    frame_.terms.clear();
    if (before_hooks_.empty()) return;
    for (const Operand& input : entry.inputs) {
      Leaf* leaf = input.edge.leaf();
      if (graph_->completes_hooked_leaf(entry, leaf)) run_leaf_hooks(*leaf);
    }
  }

  void finish() {
    // An entry has no step if the gradient of its output is wanted, but none of its inputs'.
    if (std::ranges::any_of(gradients_, &GradientSum::defined)) {
      for (const std::shared_ptr<Entry>& entry : graph_->entries()) {
        run_output_hooks(*entry);
        hand_over_gradients(*entry);
      }
    }
    if (into_leaves_) graph_->flag_unlisted_parameters();
  }

  /// Returns a target's gradient, which is undefined if the roots do not depend on it.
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

  /// Makes the totals that a rehearsal adds to in place of the real ones.
  void add_stand_in_totals() {
    const auto stand_in = [this](const void* key, const GradientSum& real, const Shape& shape) {
      GradientSum& total = results_.try_emplace(key, real.type(), real.kind()).first->second;
      if (real.defined() && !real.cut()) total.writable(shape);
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
    if (before_hooks_.empty()) return final_total_of(*edge.leaf());
    const auto hooked = before_hooks_.find(edge.leaf());
    return hooked != before_hooks_.end() ? hooked->second : final_total_of(*edge.leaf());
  }

  GradientSum& final_total_of(Leaf& leaf) {
    return into_leaves_ ? leaf.gradient : results_.at(&leaf);
  }

  void run_output_hooks(const Entry& entry) {
    for (const Value& output : entry.outputs) {
      if (output.hooks) run_hooks(*output.hooks, gradients_[output.slot], weight_, detect_);
    }
  }

  /// The hooks see this pass's gradient alone, which is then added to what the leaf has already.
  void run_leaf_hooks(Leaf& leaf) {
    GradientSum& total = before_hooks_.at(&leaf);
    if (!total.defined()) return;  // the entry reads the leaf twice
    run_hooks(*leaf.hooks, total, weight_, detect_);
    final_total_of(leaf).add(total.take());
  }

  /// Marks the gradients of a DataParallel's parameters as not reduced, and lets views of them
  /// write to their buckets.
  void prepare_replicated_leaves() {
    std::unordered_set<const Leaf*> untouched;
    for (Leaf* leaf : graph_->leaves()) {
      if (!leaf->replicated || !leaf->trainable) continue;
      leaf->gradient.set_share(GradientSum::Share::stray);  // until a DataParallel says otherwise
      if (before_hooks_.contains(leaf)) continue;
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

  const Graph* graph_;
  std::vector<GradientSum> gradients_;  // by Value::slot
  std::unordered_map<const void*, GradientSum> results_;
  std::unordered_map<const Leaf*, GradientSum> before_hooks_;  // one for each hooked leaf
  bool into_leaves_;
  bool detect_;
  double weight_ = 1;
  BackwardFrame frame_;
};

}  // namespace retape::detail
