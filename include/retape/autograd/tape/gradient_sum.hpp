// A GradientSum adds up the terms that backward gives to one tensor, and the result is its total. A
// leaf has one for its `grad()`, and a backward pass has one for each output of an op.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "retape/core/array.hpp"
#include "retape/core/late_errors.hpp"
#include "retape/core/shard.hpp"

namespace retape::detail {

struct Node;

/// Where a leaf's gradient lies on the tape, after `backward` with `create_graph`.
struct RecordedGradient {
  std::shared_ptr<Node> source;
  /// Takes the source's place once the total is rescaled in place. Its backward throws.
  std::shared_ptr<Node> refusal;
};

/// An undefined total means "no gradient", which is not the same as zeros.
class GradientSum {
 public:
  /// Whether a parameter's total still has to be reduced over the ranks. Optimizers take only a
  /// whole one.
  enum class Share : std::uint8_t {
    whole,    ///< nothing is left to reduce
    pending,  ///< this rank's weighted terms, which a DataParallel is going to reduce
    stray,    ///< this rank's terms, which nothing is going to reduce
  };

  /// Why a total must be cleared before training goes on. A later flaw overrides an earlier one.
  enum class Flaw : std::uint8_t {
    none,
    ignored,  ///< its parameter is `Leaf::unlisted`, and a manual update skipped it
    spent,    ///< its parameter has been assigned a new value since
    partial,  ///< a backward pass threw before it had added all its terms
  };

  GradientSum() = default;
  GradientSum(const ArrayType& type, MemoryKind kind) : type_(&type), kind_(kind) {}

  bool defined() const { return total_.defined(); }
  const Array& total() const { return total_; }
  const ArrayType& type() const { return *type_; }
  MemoryKind kind() const { return kind_; }

  Share share() const { return share_; }
  void set_share(Share share) { share_ = share; }

  Flaw flaw() const { return flaw_; }
  void add_flaw(Flaw flaw) { flaw_ = std::max(flaw_, flaw); }

  /// The memory that the total must occupy, such as a window of a DataParallel's bucket. It is
  /// undefined if the total may be anywhere.
  const Array& home() const;

  /// Moves the total to `home`, which is contiguous. An undefined `home` lifts the restriction.
  void set_home(Array home);

  /// The total as an array that later passes and updates leave alone.
  Array snapshot() const;

  /// Null unless some of the total's terms were recorded. It ends with the total.
  const RecordedGradient* recorded() const { return recorded_.get(); }
  void set_recorded(std::shared_ptr<RecordedGradient> recorded) { recorded_ = std::move(recorded); }

  /// Call this before the total is multiplied in place, which the tape does not see.
  void note_rescaled() const {
    if (recorded_) recorded_->source = recorded_->refusal;
  }

  /// Not null while `total()` is only this rank's range of a sum over the ranks.
  const std::shared_ptr<Shard>& cut() const { return cut_; }

  /// Makes `part` the total, as that shard's range.
  void set_part(Array part, std::shared_ptr<Shard> shard);

  /// Returns the total and leaves none, but keeps all else that is known of it.
  Array set_aside();

  /// All that `restore` needs to undo a backward pass.
  struct State {
    Array total;
    std::shared_ptr<Shard> cut;
    Share share;
    Flaw flaw;
    bool lost_terms;
    std::uint64_t late_errors_at_start;
  };

  State state() const;

  void restore(State state);

  /// Returns the total, and goes back to "no gradient".
  Array take();

  /// Frees the total because its parameter is frozen. `lost_terms()` then stays true until
  /// `take()`.
  void drop();
  bool lost_terms() const { return lost_terms_; }

  /// Whether a GPU has reported a bad index since the total got its first term.
  bool predates_late_error() const { return defined() && late_errors_at_start_ != late_errors; }

  /// Adds in place to whichever of the total and the term nobody else sees. The bits are the same
  /// either way.
  void add(Array term);

  /// Replaces the total's elements by a copy of `value`'s. Its share and its flaw stay, so that
  /// `set_grad(grad() * 2)` cannot make an unreduced or unfinished gradient look sound.
  void assign(const Array& value);

  /// The total, contiguous and safe to change in place. It starts as zeros.
  const Array& writable(const Shape& shape);

 private:
  void add_at_home(const Array& term);
  void refuse_between_micro_batches(std::string_view op) const;

  Array total_;
  std::shared_ptr<const Array> home_;  // a pointer, since few totals have a home
  std::shared_ptr<Shard> cut_;
  std::shared_ptr<RecordedGradient> recorded_;
  const ArrayType* type_ = nullptr;
  MemoryKind kind_ = MemoryKind::activation;
  Share share_ = Share::whole;
  Flaw flaw_ = Flaw::none;
  bool lost_terms_ = false;
  std::uint64_t late_errors_at_start_ = 0;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/gradient_sum.ipp"
#endif
