#pragma once

#include <memory>
#include <ranges>
#include <span>

#include "retape/autograd/tape/segment.hpp"

namespace retape::detail {

RETAPE_INLINE Segment::Segment(std::shared_ptr<const Segment> outer)
    : enclosing(std::move(outer)), depth(enclosing ? enclosing->depth + 1 : 0) {
  if (!enclosing) return;
  // Jumps span 1, 3, 7... levels, as in a skew-binary list.
  const Segment* next = enclosing->jump;
  const bool equal_spans = enclosing->depth - next->depth == next->depth - next->jump->depth;
  jump = equal_spans ? next->jump : enclosing.get();
}

RETAPE_INLINE bool Segment::lies_in(const Segment* other) const {
  if (other == nullptr || other->depth >= depth) return false;
  const Segment* next = this;
  while (next->depth > other->depth) {
    next = next->jump->depth >= other->depth ? next->jump : next->enclosing.get();
  }
  return next == other;
}

RETAPE_INLINE OpenSegment::OpenSegment(KeepPolicy keep, std::shared_ptr<const Segment> within)
    : outer_(innermost_),
      segment_(std::make_shared<Segment>(outer_ != nullptr ? outer_->segment_ : std::move(within))),
      outermost_(outer_ != nullptr ? outer_->outermost_ : this),
      outermost_segment_(outermost_->segment_.get()),
      keep_(std::move(keep)),
      first_sequence_(next_sequence.load(std::memory_order_relaxed)) {
  innermost_ = this;
}

RETAPE_INLINE OpenSegment::~OpenSegment() {
  innermost_ = outer_;
  if (outer_ == nullptr || outer_ == outermost_) return;
  for (Output& output : outputs_) {
    if (!output.storage.expired()) outer_->outputs_.push_back(std::move(output));
  }
}

RETAPE_INLINE bool OpenSegment::is_open_around(const Entry& entry) {
  return innermost_ != nullptr && entry.outermost_segment == innermost_->outermost_segment_;
}

RETAPE_INLINE void OpenSegment::add(const std::shared_ptr<Entry>& entry,
                                    std::span<const Array> outputs) {
  entry->outermost_segment = outermost_segment_;
  outermost_->entries_.push_back(entry);
  if (outer_ == nullptr) return;
  for (int k = 0; k < entry->output_count(); ++k) {
    outputs_.push_back({entry, k, outputs[k].storage});
  }
}

RETAPE_INLINE bool OpenSegment::holds_input(const Value& value) const {
  const Entry& producer = *value.producer;
  return producer.sequence < first_sequence_ || producer.outermost_segment != outermost_segment_ ||
         policy_keeps(value);
}

RETAPE_INLINE void OpenSegment::close() {
  for (const Output& output : outputs_ | std::views::reverse) {
    if (const std::shared_ptr<Entry> entry = output.entry.lock()) drop(entry->outputs[output.k]);
  }
  // Only the outermost segment has entries here. Until it ends, more values may be dropped, so
  // inner segments must leave every entry recomputable.
  for (const std::weak_ptr<Entry>& link : entries_ | std::views::reverse) {
    const std::shared_ptr<Entry> entry = link.lock();
    if (!entry) continue;
    for (Value& output : entry->outputs) drop(output);
    release_unneeded_inputs(*entry);
  }
}

RETAPE_INLINE bool OpenSegment::policy_keeps(const Value& value) const {
  if (!keep_) return false;
  const Entry& producer = *value.producer;
  return keep_(
      {producer.operation->name(), producer.operation->cost(producer.inputs), value.bytes()});
}

RETAPE_INLINE void OpenSegment::drop(Value& value) const {
  // A backward pass inside the segment may have released the producer, which cannot run again then.
  if (value.producer->outermost_segment == nullptr) return;
  const bool held_by_tape_alone = value.kept.use_count() == 1;
  if (held_by_tape_alone && !policy_keeps(value)) value.drop(segment_);
}

RETAPE_INLINE void OpenSegment::release_unneeded_inputs(Entry& entry) {
  if (entry.may_be_recomputed()) return;
  const bool budgeted = current_budget() != nullptr && entry.recomputable();
  for (int i = 0; i < entry.input_count(); ++i) {
    Operand& input = entry.inputs[i];
    if (entry.saved.has_input(i) || !input.value) continue;
    const std::shared_ptr<Storage> bytes = input.value->kept;
    // A value without bytes can be recomputed only as long as this claim or hold lasts.
    if (budgeted && !bytes) continue;
    input.release();
    if (budgeted) hold_or_claim(entry, input, bytes);
  }
  entry.update_recomputable();
}

}  // namespace retape::detail
