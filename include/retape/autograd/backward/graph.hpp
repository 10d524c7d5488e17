// The first stage of a backward pass: collects the entries behind the roots, and works out which
// gradients are wanted and which saved values they need.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <unordered_map>
#include <vector>

#include "retape/autograd/tape/entry.hpp"

namespace retape::detail {

/// The constructor refuses everything that could make the pass wrong, before any gradient changes.
class Graph {
 public:
  /// Without `targets`, gradients go to every trainable leaf and every `retain_grad()` tensor.
  Graph(std::span<const Edge> roots, std::optional<std::span<const Edge>> targets) {
    // The inner pass would renumber the entries and values of the outer one.
    require(!in_gradient_hook, "backward", "a gradient hook cannot start another backward pass");
    collect(roots);
    if (targets) targets_.emplace(targets->begin(), targets->end());
    mark_targets();
    for (const std::shared_ptr<Entry>& entry : entries_) plan(*entry);
    for (const Edge& root : roots) check_version(root);
    find_hooked_leaves();
  }

  /// The entries in execution order. `Entry::slot` is the index here.
  const std::vector<std::shared_ptr<Entry>>& entries() const { return entries_; }
  /// The leaves in a fixed order, that of their first use as seen from the roots.
  const std::vector<Leaf*>& leaves() const { return leaves_; }
  const std::optional<std::vector<Edge>>& targets() const { return targets_; }
  /// Every `Value::slot` is less than this.
  std::size_t value_count() const { return value_wanted_.size(); }

  bool contains(const Entry& entry) const {
    return entry.slot < entries_.size() && entries_[entry.slot].get() == &entry;
  }

  /// Whether a gradient that flows along this edge reaches a target.
  bool wants(const Edge& edge) const {
    if (const Value* output = output_of(edge)) return value_wanted_[output->slot];
    return edge.node && leaf_wanted_.at(edge.leaf());
  }

  bool runs_backward(const Entry& entry) const { return runs_backward_[entry.slot]; }
  /// The part of `Entry::saved` that this pass reads, given the gradients that it wants.
  Reads reads(const Entry& entry) const { return reads_[entry.slot]; }

  /// Maps each wanted leaf that has hooks to the entry whose backward gives it its last term. The
  /// entry is null for a leaf that is only a root.
  const std::unordered_map<const Leaf*, const Entry*>& hooked_leaves() const {
    return hooked_leaves_;
  }

  bool completes_hooked_leaf(const Entry& entry, const Leaf* leaf) const {
    const auto found = hooked_leaves_.find(leaf);
    return found != hooked_leaves_.end() && found->second == &entry;
  }

  /// Whether the entry's backward step calls a hook, on one of its outputs or on a leaf.
  bool calls_hooks(const Entry& entry) const {
    for (const Value& output : entry.outputs) {
      if (has_hooks(output.hooks)) return true;
    }
    for (const Operand& input : entry.inputs) {
      if (completes_hooked_leaf(entry, input.edge.leaf())) return true;
    }
    return false;
  }

  /// Calls `use` with each value that the entry's backward reads.
  template <class Use>
  void for_each_read(const Entry& entry, const Use& use) const {
    for (int i = 0; i < entry.input_count(); ++i) {
      if (entry.inputs[i].value && reads(entry).has_input(i)) use(*entry.inputs[i].value);
    }
    for (int k = 0; k < entry.output_count(); ++k) {
      if (reads(entry).has_output(k)) use(entry.outputs[k]);
    }
  }

  /// Throws if a leaf has a gradient that a new pass must not add to.
  void refuse_leftover_gradients() const {
    for (const Leaf* leaf : leaves_) {
      if (leaf->gradient.cut()) {
        fail("backward", leaf->description(),
             " still has a sharded gradient; call zero_grad() first");
      }
      const GradientSum::Flaw flaw = leaf->gradient.flaw();
      if (flaw == GradientSum::Flaw::ignored && leaf->unlisted)
        leaf->refuse_as_unlisted("backward");
      if (flaw != GradientSum::Flaw::spent) continue;
      fail("backward", leaf->description(),
           " was assigned a new value, but still has the gradient of the old one; call "
           "zero_grad() after each update");
    }
  }

  /// If the pass reached a trainable parameter that is `Leaf::unlisted`, this notes it in every
  /// leaf of the pass, so that an update of any of them notices the omission.
  void flag_unlisted_parameters() const {
    for (const std::shared_ptr<Entry>& entry : entries_) {
      for (const Operand& input : entry->inputs) {
        Leaf* suspect = input.edge.leaf();
        if (suspect == nullptr || !suspect->unlisted || !suspect->trainable) continue;
        const std::shared_ptr<Leaf> shared(input.edge.node, suspect);
        for (Leaf* leaf : leaves_) leaf->unlisted_peer = shared;
        return;
      }
    }
  }

 private:
  void collect(std::span<const Edge> roots) {
    for (const Edge& root : roots) reach(root);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows while it is read
    for (std::size_t next = 0; next < entries_.size(); ++next) {
      for (const Operand& input : entries_[next]->inputs) reach(input.edge);
    }
    std::ranges::sort(entries_, {}, [](const auto& entry) { return entry->sequence; });

    std::size_t values = 0;
    for (std::size_t slot = 0; slot < entries_.size(); ++slot) {
      entries_[slot]->slot = slot;
      for (Value& output : entries_[slot]->outputs) output.slot = values++;
    }
    value_wanted_.resize(values);
    runs_backward_.resize(entries_.size());
    reads_.resize(entries_.size());
  }

  void reach(const Edge& edge) {
    if (Leaf* leaf = edge.leaf()) {
      if (leaf_wanted_.emplace(leaf, false).second) leaves_.push_back(leaf);
    } else if (Entry* entry = entry_of(edge); entry != nullptr && !contains(*entry)) {
      entry->slot = entries_.size();
      entries_.emplace_back(edge.node, entry);
    }
  }

  void mark_targets() {
    if (!targets_) {
      for (auto& [leaf, wanted] : leaf_wanted_) wanted = leaf->trainable;
      for (const std::shared_ptr<Entry>& entry : entries_) {
        for (const Value& output : entry->outputs) {
          value_wanted_[output.slot] = output.retained != nullptr;
        }
      }
      return;
    }
    for (const Edge& target : *targets_) {
      if (const auto found = leaf_wanted_.find(target.leaf()); found != leaf_wanted_.end()) {
        found->second = true;
      } else if (const Value* output = output_of(target);
                 output != nullptr && contains(*output->producer)) {
        value_wanted_[output->slot] = true;
      }
    }
  }

  void plan(const Entry& entry) {
    Wanted wanted;
    for (int i = 0; i < entry.input_count(); ++i) {
      if (wants(entry.inputs[i].edge)) wanted.bits |= position_bit(i);
    }
    if (wanted.bits == 0) return;

    require(!entry.finished, "backward", "an earlier backward already went through op '",
            entry.operation->name(),
            "' and freed its saved values; pass {.retain_graph = true} to that one, or detach the "
            "tensor that both losses share");
    for (const Operand& input : entry.inputs) check_version(input.edge);
    const Reads needed = entry.operation->reads(wanted);
    reads_[entry.slot] = {needed.inputs & entry.saved.inputs, needed.outputs & entry.saved.outputs};
    runs_backward_[entry.slot] = true;
    for (const Value& output : entry.outputs) value_wanted_[output.slot] = true;
  }

  void find_hooked_leaves() {
    for (const Leaf* leaf : leaves_) {
      if (has_hooks(leaf->hooks) && leaf_wanted_.at(leaf)) hooked_leaves_.emplace(leaf, nullptr);
    }
    if (hooked_leaves_.empty()) return;
    // Backward goes in reverse, so a leaf's first reader gives it its last term.
    for (const std::shared_ptr<Entry>& entry : entries_) {
      for (const Operand& input : entry->inputs) {
        const auto found = hooked_leaves_.find(input.edge.leaf());
        if (found != hooked_leaves_.end() && found->second == nullptr) found->second = entry.get();
      }
    }
  }

  static void check_version(const Edge& edge) {
    if (const Leaf* leaf = edge.leaf(); leaf != nullptr && leaf->version != edge.version) {
      fail("backward", leaf->description(),
           " was updated after the forward pass read it; run backward before the update");
    }
  }

  std::vector<std::shared_ptr<Entry>> entries_;
  std::vector<Leaf*> leaves_;
  std::optional<std::vector<Edge>> targets_;
  std::unordered_map<const Leaf*, bool> leaf_wanted_;
  std::unordered_map<const Leaf*, const Entry*> hooked_leaves_;
  std::vector<bool> value_wanted_;
  std::vector<bool> runs_backward_;
  std::vector<Reads> reads_;
};

}  // namespace retape::detail
