#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "retape/core/array.hpp"
#include "retape/core/late_errors.hpp"

namespace retape::detail {

/// The running total of one tensor's gradient. Undefined means "no gradient", which is not zero.
class GradientSum {
 public:
  /// What a parameter's total is to the other ranks. Optimizers take only a whole one.
  enum class Share : std::uint8_t {
    whole,
    pending,  ///< this rank's weighted terms, which a DataParallel is going to reduce
    stray,    ///< this rank's terms, which nothing is going to reduce
  };

  /// Why a total must be cleared before training goes on. Later ones are graver.
  enum class Flaw : std::uint8_t {
    none,
    ignored,  ///< the parameters beside this unlisted one were updated by hand, and it was not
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

  /// Where the total must live, such as a window of a bucket; undefined if it may live anywhere.
  const Array& home() const;

  /// Moves the total to `home`, which is contiguous. An undefined home sets the total free.
  void set_home(Array home);

  /// The total as a value that later sweeps and updates leave alone.
  Array snapshot() const { return home_ ? total_.copied(*type_, kind_) : total_; }

  struct State {
    Array total;
    Share share;
    Flaw flaw;
    bool lost_terms;
    std::uint64_t late_errors_at_start;
  };

  State state() const;

  void restore(State state);

  Array take();

  /// Frees a total that nobody asked to clear. Until `take()`, later totals lack its terms.
  void drop();
  bool lost_terms() const { return lost_terms_; }

  bool predates_late_error() const { return defined() && late_errors_at_start_ != late_errors; }

  /// Reuses the memory of either side where nobody else sees it; the bits are the same either way.
  void add(Array term);

  /// The total, contiguous and safe to change in place. It starts as zeros.
  const Array& writable(const Shape& shape);

 private:
  void add_at_home(const Array& term);

  Array total_;
  std::shared_ptr<const Array> home_;  // few totals have one, and a sweep makes many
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
