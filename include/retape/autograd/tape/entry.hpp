#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "retape/autograd/tape/operation.hpp"
#include "retape/autograd/tape/origin.hpp"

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
  ~Entry();

  std::unique_ptr<const Operation> operation;
  std::vector<Operand> inputs;
  std::vector<Value> outputs;
  std::uint64_t sequence = next_sequence.fetch_add(1, std::memory_order_relaxed);
  Reads saved;
  Origin origin;
  /// The outermost segment that recorded it, for comparison only; null if it cannot be replayed.
  const Segment* outermost_segment = nullptr;
  bool finished = false;          ///< its backward has run without `retain_graph`
  bool follows_finished = false;  ///< it cannot be replayed, since an entry behind it was swept
  std::size_t slot = 0;           ///< its number in the sweep under way
  std::size_t model_index = 0;    ///< its number in a budget's model of the tape
  std::size_t scratch_bytes = 0;  ///< what forward allocated besides the outputs

  int input_count() const { return static_cast<int>(inputs.size()); }
  int output_count() const { return static_cast<int>(outputs.size()); }

  /// Whether its inputs are at hand, or can be recomputed.
  bool recomputable() const { return recomputable_; }

  /// Follows every change of its inputs' holds and claims.
  void update_recomputable();

  /// Whether another entry may still need it to be replayed.
  bool may_be_recomputed() const;

  /// Frees what backward needed, unless a branch that was not swept may have to replay this entry.
  void finish();

 private:
  // The links stay, so that a later sweep can tell whether it would pass through here.
  void release();

  bool released_ = false;
  bool recomputable_ = false;
};

Entry* entry_of(const Edge& edge);

/// The output whose gradient an edge stands for; null for a leaf or a constant.
Value* output_of(const Edge& edge);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/entry.ipp"
#endif
