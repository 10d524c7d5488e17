// The forward half of `checkpoint`. A segment is the ops that one call records. While it is open,
// each of its entries holds or claims every input, so that it can be recomputed. When it closes, it
// drops the saved values that only the tape refers to. backward/checkpoint_planner.hpp is the other
// half.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "retape/autograd/grad_mode.hpp"
#include "retape/autograd/tape/budget_hooks.hpp"
#include "retape/autograd/tape/entry.hpp"

namespace retape {

/// What a keep-policy knows about a value and the op that made it.
struct OpInfo {
  std::string_view name;
  double cost;        ///< operations needed to compute it again
  std::size_t bytes;  ///< memory needed to keep it
};

/// Returns true for a value that a checkpointed segment must keep instead of dropping it. It is
/// asked during forward only.
using KeepPolicy = std::function<bool(const OpInfo&)>;

namespace detail {

/// Identifies a segment and its place among nested ones. Each value that it dropped points at it.
struct Segment {
  explicit Segment(std::shared_ptr<const Segment> outer);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment() = default;

  /// Whether `other` is around this segment. The time is logarithmic in the depth.
  bool lies_in(const Segment* other) const;

  std::shared_ptr<const Segment> enclosing;
  const Segment* jump = this;  ///< a shortcut to a segment further out
  int depth;
  bool of_budget = false;  ///< true for the stand-in that a budget puts into `dropped_by`
};

/// A segment that is being recorded. Without `close()`, as after an exception, it drops nothing.
class OpenSegment {
 public:
  /// A recorded backward pass opens an outermost segment `within` the closed one that it goes
  /// through, so that a later pass restores the two together.
  explicit OpenSegment(KeepPolicy keep, std::shared_ptr<const Segment> within = nullptr);
  OpenSegment(const OpenSegment&) = delete;
  OpenSegment& operator=(const OpenSegment&) = delete;

  ~OpenSegment();

  static OpenSegment* innermost() { return innermost_; }

  /// Whether this thread is still recording the segment that the entry lies in.
  static bool is_open_around(const Entry& entry);

  /// Makes a newly recorded entry part of this segment.
  void add(const std::shared_ptr<Entry>& entry, std::span<const Array> outputs);

  /// Whether an entry of this segment holds the input `value` instead of claiming it. It does if
  /// the value comes from outside the segment, or if the policy keeps it.
  bool holds_input(const Value& value) const;

  /// Calls `drop` for the values of this segment and of those inside it. The outermost segment also
  /// calls `release_unneeded_inputs` for each entry.
  void close();

 private:
  friend class PrivateTape;

  /// Output `k` of an entry, which an inner segment may drop. When that segment ends, only the
  /// outputs that still have bytes pass on to the segment around it, so that closing deeply nested
  /// segments does not take quadratic time.
  struct Output {
    std::weak_ptr<Entry> entry;
    int k;
    std::weak_ptr<Storage> storage;
  };

  bool policy_keeps(const Value& value) const;

  /// Drops the value if `kept` is the last reference to its bytes, the policy does not keep it, and
  /// its producer is not released.
  void drop(Value& value) const;

  /// If nothing will make the segment recompute the entry, this releases the inputs that its
  /// backward does not read. It must be called for later entries first, since their claims make
  /// this one look needed. Under a budget, the entry stays recomputable.
  static void release_unneeded_inputs(Entry& entry);

  static inline thread_local OpenSegment* innermost_ = nullptr;

  OpenSegment* outer_;
  std::shared_ptr<const Segment> segment_;
  OpenSegment* outermost_;
  const Segment* outermost_segment_;
  KeepPolicy keep_;
  std::uint64_t first_sequence_;
  std::vector<std::weak_ptr<Entry>> entries_;  // only in the outermost segment: all nested entries
  std::vector<Output> outputs_;                // only in an inner segment
};

/// While in scope, an op's kernel may record ops on tensors of its own and differentiate them. No
/// segment and no budget sees those entries, which must not outlive the scope.
class [[nodiscard]] PrivateTape {
  ScopedValue<bool> private_{on_private_tape, true};
  ScopedValue<bool> outside_hooks_{in_gradient_hook, false};
  ScopedValue<OpenSegment*> no_segment_{OpenSegment::innermost_, nullptr};
  ScopedValue<Origin> origin_{current_origin(), {}};
};

}  // namespace detail
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/segment.ipp"
#endif
