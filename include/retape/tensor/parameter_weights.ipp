#pragma once

#include <utility>

#include "retape/autograd/grad_mode.hpp"
#include "retape/core/allocation_hooks.hpp"
#include "retape/tensor/parameter_weights.hpp"

namespace retape::detail {

/// Weights may first be needed in the middle of a step. They are not part of that step, so its
/// memory budget must neither count nor simulate the work on them.
class [[nodiscard]] OutsideStep {
  ScopedValue<AllocationGuard*> unguarded_{allocation_guard, nullptr};
  ScopedValue<const Rehearsal*> for_real_{rehearsal, nullptr};
};

RETAPE_INLINE ParameterWeights::ParameterWeights(const ArrayType& type, const Shape& shape)
    : value_(Array::allocate(type, shape, MemoryKind::parameter)),
      value_source_([](const Array& target) { target.type->zero(target); }) {}

RETAPE_INLINE Array ParameterWeights::widened_copy() const {
  const std::lock_guard lock(mutex_);
  if (!master_source_) return (master_.defined() ? master_ : value()).copied(type().widened());
  Array copy = Array::allocate(*type().wide, value_.shape());
  master_source_(copy);
  return copy;
}

RETAPE_INLINE bool ParameterWeights::master_is_deferred() const {
  const std::lock_guard lock(mutex_);
  return master_source_ != nullptr;
}

RETAPE_INLINE void ParameterWeights::compute_deferred_master() const {
  const std::lock_guard lock(mutex_);
  if (master_source_) master();
}

RETAPE_INLINE void ParameterWeights::copy_weights(const ParameterWeights& other) {
  const std::lock_guard lock(other.mutex_);
  has_master_ = other.has_master_;
  if (other.value_source_) return defer(other.value_source_, other.master_source_);
  master_ = {};
  overwrite(other.value_);
  master_source_ = other.master_source_;
  if (other.master_.defined()) master_ = other.master_.copied(*type().wide, MemoryKind::parameter);
}

RETAPE_INLINE void ParameterWeights::drop_master() {
  const std::lock_guard lock(mutex_);
  has_master_ = false;
  master_ = {};
  master_source_ = nullptr;
}

RETAPE_INLINE void ParameterWeights::make_writable() {
  precise();
  value_.make_exclusive(MemoryKind::parameter);
  if (has_master_) master_.make_exclusive(MemoryKind::parameter);
}

RETAPE_INLINE void ParameterWeights::overwrite(const Array& source) {
  const std::lock_guard lock(mutex_);
  value_.make_exclusive(MemoryKind::parameter);
  if (master_.defined()) {
    master_.make_exclusive(MemoryKind::parameter);
  } else if (has_master_ && source.type->wide == nullptr) {
    master_ = Array::allocate(*type().wide, value_.shape(), MemoryKind::parameter);
  }
  source.copy_to(value_);
  if (master_.defined()) source.copy_to(master_);
  value_source_ = nullptr;
  master_source_ = nullptr;
  value_is_deferred_ = false;
}

RETAPE_INLINE void ParameterWeights::defer(WeightSource value, WeightSource master) {
  const std::lock_guard lock(mutex_);
  value_.make_exclusive(MemoryKind::parameter);
  master_ = {};
  value_source_ = std::move(value);
  master_source_ = has_master_ ? std::move(master) : nullptr;
  value_is_deferred_ = true;
}

RETAPE_INLINE void ParameterWeights::compute_value() const {
  const std::lock_guard lock(mutex_);
  if (!value_source_) return;  // another thread was first
  const OutsideStep outside;
  value_source_(value_);
  value_source_ = nullptr;
  value_is_deferred_ = false;
}

RETAPE_INLINE const Array& ParameterWeights::master() const {
  const std::lock_guard lock(mutex_);
  if (master_.defined()) return master_;
  const OutsideStep outside;
  Array master = Array::allocate(*type().wide, value_.shape(), MemoryKind::parameter);
  if (master_source_) {
    master_source_(master);
    if (value_source_) master.copy_to(value_);  // so that the numbers are drawn only once
    value_source_ = nullptr;
    master_source_ = nullptr;
    value_is_deferred_ = false;
  } else {
    value().copy_to(master);
  }
  master_ = std::move(master);
  return master_;
}

}  // namespace retape::detail
