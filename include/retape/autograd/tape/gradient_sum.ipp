#pragma once

#include <memory>
#include <utility>

#include "retape/autograd/tape/gradient_sum.hpp"

namespace retape::detail {

RETAPE_INLINE const Array& GradientSum::home() const {
  static const Array anywhere;
  return home_ ? *home_ : anywhere;
}

RETAPE_INLINE void GradientSum::set_home(Array home) {
  home_ = home.defined() ? std::make_shared<const Array>(std::move(home)) : nullptr;
  if (home_ && defined() && !cut_) add_at_home(std::exchange(total_, {}));
}

RETAPE_INLINE Array GradientSum::snapshot() const {
  if (!cut_) return home_ ? total_.copied(*type_, kind_) : total_;
  refuse_between_micro_batches("grad");
  return cut_->ranks->request(*cut_->gradient);
}

RETAPE_INLINE void GradientSum::set_part(Array part, std::shared_ptr<Shard> shard) {
  total_ = std::move(part);
  cut_ = std::move(shard);
}

RETAPE_INLINE Array GradientSum::set_aside() {
  cut_ = nullptr;
  return std::exchange(total_, {});
}

RETAPE_INLINE void GradientSum::refuse_between_micro_batches(std::string_view op) const {
  require(!cut_ || share_ == Share::whole, op,
          "sharded gradients are summed over the ranks after each micro-batch, so no rank has one "
          "of its own; wait for the step's backward(), or use register_hook");
}

RETAPE_INLINE GradientSum::State GradientSum::state() const {
  return {defined() && home_ ? snapshot() : total_,
          cut_,
          share_,
          flaw_,
          lost_terms_,
          late_errors_at_start_};
}

RETAPE_INLINE void GradientSum::restore(State state) {
  total_ = std::move(state.total);
  cut_ = std::move(state.cut);
  set_home(home());
  share_ = state.share;
  flaw_ = state.flaw;
  lost_terms_ = state.lost_terms;
  late_errors_at_start_ = state.late_errors_at_start;
}

RETAPE_INLINE Array GradientSum::take() {
  cut_ = nullptr;
  recorded_ = nullptr;
  share_ = Share::whole;
  flaw_ = Flaw::none;
  lost_terms_ = false;
  return {std::move(total_.storage), total_.layout, std::exchange(total_.type, nullptr)};
}

RETAPE_INLINE void GradientSum::drop() {
  const bool lost = lost_terms_ || defined();
  take();
  lost_terms_ = lost;
}

RETAPE_INLINE void GradientSum::add(Array term) {
  if (!defined()) late_errors_at_start_ = late_errors;
  if (home_) return add_at_home(term);
  const bool same_type = *term.type == *type_;
  if (!defined()) {
    total_ = same_type ? std::move(term) : term.copied(*type_, kind_);
    if (kind_ == MemoryKind::gradient) total_.make_exclusive(kind_);
    return;
  }
  if (same_type && !total_.is_exclusive() && term.is_exclusive()) std::swap(total_, term);
  total_.make_exclusive(kind_);
  term.add_to(total_);
}

RETAPE_INLINE void GradientSum::assign(const Array& value) {
  refuse_between_micro_batches("set_grad");
  cut_ = nullptr;
  recorded_ = nullptr;
  if (!defined()) late_errors_at_start_ = late_errors;
  total_ = home_ ? *home_ : Array::allocate(*type_, value.shape(), kind_);
  value.copy_to(total_);
}

RETAPE_INLINE const Array& GradientSum::writable(const Shape& shape) {
  if (!defined()) {
    late_errors_at_start_ = late_errors;
    total_ = home_ ? *home_ : Array::allocate(*type_, shape, kind_);
    type_->zero(total_);
  }
  if (!home_) total_.make_exclusive(kind_);
  return total_;
}

RETAPE_INLINE void GradientSum::add_at_home(const Array& term) {
  if (defined()) return term.add_to(total_);
  total_ = *home_;
  if (term.address() != home_->address()) term.copy_to(*home_);
}

}  // namespace retape::detail
