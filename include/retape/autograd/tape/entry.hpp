// One recorded op, which PyTorch would call a grad_fn node. The tape is all entries together: there
// is no list of them, only each entry's links to the producers of its inputs.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "retape/autograd/tape/operation.hpp"
#include "retape/autograd/tape/origin.hpp"

namespace retape::detail {

/// Numbers the entries in execution order. All threads share it, so that a graph may be handed from
/// one to another.
inline std::atomic<std::uint64_t> next_sequence{0};

/// Counts the backward passes that the thread has recorded outside any segment. Each starts a new
/// phase of the tape, and a checkpoint restores its values once for each phase that reads them.
inline thread_local std::uint32_t current_phase = 0;

/// A tensor owns its entry, and an entry owns the entries of its inputs. An entry keeps its op, so
/// it can recompute its outputs from its inputs.
struct Entry : Node {
  Entry(std::unique_ptr<const Operation> op, std::vector<Operand> operands)
      : Node{false}, operation(std::move(op)), inputs(std::move(operands)) {}
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  // Destroying an entry destroys its inputs' entries, which would overflow the stack on a long
  // tape. So nested destructors put their inputs on a list, which the outermost one works through.
  ~Entry();

  std::shared_ptr<const Operation> operation;  ///< the ops of a recorded backward share it
  std::vector<Operand> inputs;
  std::vector<Value> outputs;
  std::uint64_t sequence = next_sequence.fetch_add(1, std::memory_order_relaxed);
  Reads saved;  ///< the inputs and outputs that its backward reads
  std::uint32_t phase = current_phase;
  Origin origin;
  /// The outermost segment that recorded the entry. The pointer may dangle, so it is only compared.
  /// It is null outside segments, for a collective, and once the entry is released.
  const Segment* outermost_segment = nullptr;
  bool finished = false;          ///< its backward has run without `retain_graph`
  bool follows_finished = false;  ///< it depends on a finished entry, so a budget leaves it out
  std::size_t slot = 0;           ///< its index in the current backward pass's Graph
  std::size_t model_index = 0;    ///< its index in a budget's TapeModel
  std::size_t scratch_bytes = 0;  ///< what forward allocated besides the outputs

  int input_count() const { return static_cast<int>(inputs.size()); }
  int output_count() const { return static_cast<int>(outputs.size()); }

  /// Whether its forward can run again: it is no collective, it is not released, and it holds or
  /// claims each input that has a Value.
  bool recomputable() const { return recomputable_; }

  /// Must be called after every change of the holds and claims on its inputs.
  void update_recomputable();

  /// Whether another entry claims one of its outputs, or holds one that was dropped.
  bool may_be_recomputed() const;

  /// Called after the entry's backward. It releases the entry, unless a branch that this pass did
  /// not go through may have to recompute it. The destructor then releases it instead.
  /// SimulatedTape::finish must do the same.
  void finish();

 private:
  // Ends all its holds and claims, and gives up the bytes of its leaves and constants. The edges
  // stay, so that a later pass can tell that it would go through a finished entry.
  void release();

  bool released_ = false;
  bool recomputable_ = false;
};

/// The entry that an edge points at; null for a leaf or a constant.
inline Entry* entry_of(const Edge& edge) {
  return edge.node && !edge.node->is_leaf ? static_cast<Entry*>(edge.node.get()) : nullptr;
}

/// The output whose gradient an edge stands for; null for a leaf or a constant.
inline Value* output_of(const Edge& edge) {
  Entry* entry = entry_of(edge);
  return entry != nullptr ? &entry->outputs[edge.output] : nullptr;
}

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/entry.ipp"
#endif
