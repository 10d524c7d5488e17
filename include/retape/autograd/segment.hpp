#pragma once

#include <functional>
#include <memory>
#include <ranges>
#include <span>
#include <string_view>
#include <vector>

#include "retape/autograd/budget_hooks.hpp"
#include "retape/autograd/entry.hpp"
#include "retape/autograd/grad_mode.hpp"

namespace retape {

/// What a keep-policy knows about a value and the op that made it.
struct OpInfo {
  std::string_view name;
  double cost;        ///< operations needed to compute it again
  std::size_t bytes;  ///< memory needed to keep it
};

/// Says which values of a checkpointed segment to keep. It is asked during forward only.
using KeepPolicy = std::function<bool(const OpInfo&)>;

namespace detail {

/// The identity of a stretch of the tape, which the values that it dropped point at.
struct Segment {
  explicit Segment(std::shared_ptr<const Segment> outer)
      : enclosing(std::move(outer)), depth(enclosing ? enclosing->depth + 1 : 0) {
    if (!enclosing) return;
    // Jumps span 1, 3, 7... levels, as in a skew-binary list.
    const Segment* next = enclosing->jump;
    const bool equal_spans = enclosing->depth - next->depth == next->depth - next->jump->depth;
    jump = equal_spans ? next->jump : enclosing.get();
  }
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment() = default;

  /// It takes a time that is logarithmic in the depth.
  bool lies_in(const Segment* other) const {
    if (other == nullptr || other->depth >= depth) return false;
    const Segment* next = this;
    while (next->depth > other->depth) {
      next = next->jump->depth >= other->depth ? next->jump : next->enclosing.get();
    }
    return next == other;
  }

  std::shared_ptr<const Segment> enclosing;
  const Segment* jump = this;  ///< one of the segments around it, if there are any
  int depth;
  bool of_budget = false;  ///< it stands for whatever a budget dropped
};

/// A segment being recorded. Without `close()`, as on an exception, it drops nothing.
class OpenSegment {
 public:
  explicit OpenSegment(KeepPolicy keep)
      : outer_(innermost_),
        segment_(std::make_shared<Segment>(outer_ != nullptr ? outer_->segment_ : nullptr)),
        outermost_(outer_ != nullptr ? outer_->outermost_ : this),
        nest_(outermost_->segment_.get()),
        keep_(std::move(keep)),
        first_sequence_(next_sequence.load(std::memory_order_relaxed)) {
    innermost_ = this;
  }
  OpenSegment(const OpenSegment&) = delete;
  OpenSegment& operator=(const OpenSegment&) = delete;

  ~OpenSegment() {
    innermost_ = outer_;
    if (outer_ == nullptr || outer_ == outermost_) return;
    for (Output& output : outputs_) {
      if (!output.storage.expired()) outer_->outputs_.push_back(std::move(output));
    }
  }

  static OpenSegment* innermost() { return innermost_; }

  /// Whether this thread is still recording the segment that the entry lies in.
  static bool is_open_around(const Entry& entry) {
    return innermost_ != nullptr && entry.nest == innermost_->nest_;
  }

  void add(const std::shared_ptr<Entry>& entry, std::span<const Array> outputs) {
    entry->nest = nest_;
    outermost_->entries_.push_back(entry);
    if (outer_ == nullptr) return;
    for (int k = 0; k < entry->output_count(); ++k) {
      outputs_.push_back({entry, k, outputs[k].storage});
    }
  }

  /// Whether replay starts from this value, instead of recomputing it.
  bool pins(const Value& value) const {
    const Entry& producer = *value.producer;
    return producer.sequence < first_sequence_ || producer.nest != nest_ || policy_keeps(value);
  }

  void close() {
    for (const Output& output : outputs_ | std::views::reverse) {
      if (const std::shared_ptr<Entry> entry = output.entry.lock()) drop(entry->outputs[output.k]);
    }
    // Until the outermost segment ends, more may be dropped and so more replayed.
    for (const std::weak_ptr<Entry>& link : entries_ | std::views::reverse) {
      const std::shared_ptr<Entry> entry = link.lock();
      if (!entry) continue;
      for (Value& output : entry->outputs) drop(output);
      settle_pins(*entry);
    }
  }

 private:
  /// A value that an inner segment may drop. Only those that still have bytes pass on to the
  /// segment around it, so that closing deeply nested segments does not take quadratic time.
  struct Output {
    std::weak_ptr<Entry> entry;
    int k;
    std::weak_ptr<Storage> storage;
  };

  bool policy_keeps(const Value& value) const {
    if (!keep_) return false;
    const Entry& producer = *value.producer;
    return keep_(
        {producer.operation->name(), producer.operation->cost(producer.inputs), value.bytes()});
  }

  void drop(Value& value) const {
    // A backward inside the segment may have released the inputs of its producer.
    if (value.producer->nest == nullptr) return;
    const bool held_by_tape_alone = value.kept.use_count() == 1;
    if (held_by_tape_alone && !policy_keeps(value)) value.drop(segment_);
  }

  /// Lets go of the pins of an entry that the segment will never replay. Its readers are settled
  /// first. A budget may yet replay it.
  static void settle_pins(Entry& entry) {
    if (entry.awaits_replay()) return;
    const bool budgeted = current_budget() != nullptr && entry.replayable();
    for (int i = 0; i < entry.input_count(); ++i) {
      Operand& input = entry.inputs[i];
      if (entry.saved.has_input(i) || !input.value) continue;
      const std::shared_ptr<Storage> bytes = input.value->kept;
      // Without bytes, its claim or its hold is what lets the value be recomputed.
      if (budgeted && !bytes) continue;
      input.let_go();
      if (budgeted) secure_for_replay(entry, input, bytes);
    }
    entry.review_inputs();
  }

  static inline thread_local OpenSegment* innermost_ = nullptr;

  OpenSegment* outer_;
  std::shared_ptr<const Segment> segment_;
  OpenSegment* outermost_;
  const Segment* nest_;
  KeepPolicy keep_;
  std::uint64_t first_sequence_;
  std::vector<std::weak_ptr<Entry>> entries_;  // of the whole nest, in the outermost segment
  std::vector<Output> outputs_;                // in any other
};

}  // namespace detail
}  // namespace retape
