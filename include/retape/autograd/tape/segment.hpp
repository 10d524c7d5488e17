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

/// Says which values of a checkpointed segment to keep. It is asked during forward only.
using KeepPolicy = std::function<bool(const OpInfo&)>;

namespace detail {

/// The identity of a stretch of the tape, which the values that it dropped point at.
struct Segment {
  explicit Segment(std::shared_ptr<const Segment> outer);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment() = default;

  /// It takes a time that is logarithmic in the depth.
  bool lies_in(const Segment* other) const;

  std::shared_ptr<const Segment> enclosing;
  const Segment* jump = this;  ///< one of the segments around it, if there are any
  int depth;
  bool of_budget = false;  ///< it stands for whatever a budget dropped
};

/// A segment being recorded. Without `close()`, as on an exception, it drops nothing.
class OpenSegment {
 public:
  explicit OpenSegment(KeepPolicy keep);
  OpenSegment(const OpenSegment&) = delete;
  OpenSegment& operator=(const OpenSegment&) = delete;

  ~OpenSegment();

  static OpenSegment* innermost() { return innermost_; }

  /// Whether this thread is still recording the segment that the entry lies in.
  static bool is_open_around(const Entry& entry);

  void add(const std::shared_ptr<Entry>& entry, std::span<const Array> outputs);

  /// Whether replay starts from this value, instead of recomputing it.
  bool holds_input(const Value& value) const;

  void close();

 private:
  /// A value that an inner segment may drop. Only those that still have bytes pass on to the
  /// segment around it, so that closing deeply nested segments does not take quadratic time.
  struct Output {
    std::weak_ptr<Entry> entry;
    int k;
    std::weak_ptr<Storage> storage;
  };

  bool policy_keeps(const Value& value) const;

  void drop(Value& value) const;

  /// Lets go of the pins of an entry that the segment will never replay. Its readers are settled
  /// first. A budget may yet replay it.
  static void release_unneeded_inputs(Entry& entry);

  static inline thread_local OpenSegment* innermost_ = nullptr;

  OpenSegment* outer_;
  std::shared_ptr<const Segment> segment_;
  OpenSegment* outermost_;
  const Segment* outermost_segment_;
  KeepPolicy keep_;
  std::uint64_t first_sequence_;
  std::vector<std::weak_ptr<Entry>> entries_;  // of the whole nest, in the outermost segment
  std::vector<Output> outputs_;                // in any other
};

}  // namespace detail
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/segment.ipp"
#endif
