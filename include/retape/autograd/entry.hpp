#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "retape/autograd/operation.hpp"
#include "retape/autograd/origin.hpp"

namespace retape::detail {

/// Shared by all threads, so that a graph may be handed from one to another.
inline std::atomic<std::uint64_t> next_sequence{0};

/// One recorded op. It owns its inputs' entries, and can recompute its own outputs from theirs.
struct Entry : Node {
  Entry(std::unique_ptr<const Operation> op, std::vector<Operand> operands)
      : Node{false}, operation(std::move(op)), inputs(std::move(operands)) {}
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  // A chain of owners would unwind recursively, so the outermost destructor works through a list.
  ~Entry() {
    thread_local std::vector<std::vector<Operand>>* orphans = nullptr;
    release();
    if (orphans != nullptr) {
      orphans->push_back(std::move(inputs));
      return;
    }
    std::vector<std::vector<Operand>> pending;
    orphans = &pending;
    inputs.clear();
    while (!pending.empty()) {
      const std::vector<Operand> last = std::move(pending.back());
      pending.pop_back();
    }
    orphans = nullptr;
  }

  std::unique_ptr<const Operation> operation;
  std::vector<Operand> inputs;
  std::vector<Value> outputs;
  std::uint64_t sequence = next_sequence.fetch_add(1, std::memory_order_relaxed);
  Reads saved;
  Origin origin;
  /// The outermost segment that recorded it, for comparison only; null if it cannot be replayed.
  const Segment* nest = nullptr;
  bool swept = false;             ///< its backward has run without `retain_graph`
  bool follows_swept = false;     ///< it cannot be replayed, since an entry behind it was swept
  std::size_t slot = 0;           ///< its number in the sweep under way
  std::size_t place = 0;          ///< its number in a budget's model of the tape
  std::size_t scratch_bytes = 0;  ///< what forward allocated besides the outputs

  int input_count() const { return static_cast<int>(inputs.size()); }
  int output_count() const { return static_cast<int>(outputs.size()); }

  /// Whether its inputs are at hand, or can be recomputed.
  bool replayable() const { return replayable_; }

  /// Follows every change of its inputs' holds and claims.
  void review_inputs() {
    const auto secured = [](const Operand& input) {
      return !input.value || input.holds_value || input.claims_replay;
    };
    replayable_ = !released_ && !operation->is_collective() && std::ranges::all_of(inputs, secured);
  }

  /// Whether another entry may still need it to be replayed.
  bool awaits_replay() const {
    for (int k = 0; k < output_count(); ++k) {
      const Value& output = outputs[k];
      const int own_holds = swept && saved.has_output(k) ? 1 : 0;
      if (output.replay_claims > 0 || (output.dropped_by && output.holds > own_holds)) return true;
    }
    return false;
  }

  /// Frees what backward needed, unless a branch that was not swept may have to replay this entry.
  void finish() {
    swept = true;
    if (!awaits_replay()) release();
  }

 private:
  // The links stay, so that a later sweep can tell whether it would pass through here.
  void release() {
    for (Operand& input : inputs) {
      input.array.storage.reset();
      input.let_go();
    }
    for (int k = 0; k < output_count(); ++k) {
      if (saved.has_output(k)) outputs[k].release();
    }
    saved = {};
    nest = nullptr;
    released_ = true;
    replayable_ = false;
  }

  bool released_ = false;
  bool replayable_ = false;
};

inline Entry* entry_of(const Edge& edge) {
  return edge.node && !edge.node->is_leaf ? static_cast<Entry*>(edge.node.get()) : nullptr;
}

/// The output whose gradient an edge stands for; null for a leaf or a constant.
inline Value* output_of(const Edge& edge) {
  Entry* entry = entry_of(edge);
  return entry != nullptr ? &entry->outputs[edge.output] : nullptr;
}

}  // namespace retape::detail
