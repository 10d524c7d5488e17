#pragma once

#include <algorithm>
#include <utility>

#include "retape/autograd/grad_mode.hpp"
#include "retape/core/allocation_hooks.hpp"
#include "retape/core/block_use.hpp"
#include "retape/tensor/parameter_weights.hpp"

namespace retape::detail {

/// Weights may first be needed in the middle of a step. They are not part of that step, so its
/// memory budget must neither count nor simulate the work on them.
class [[nodiscard]] OutsideStep {
  ScopedValue<AllocationGuard*> unguarded_{allocation_guard, nullptr};
  ScopedValue<const Rehearsal*> for_real_{rehearsal, nullptr};
  UsingBlocks writing_{Writes::anything};
};

RETAPE_INLINE ParameterWeights::ParameterWeights(const ArrayType& type, const Shape& shape)
    : value_(Array::allocate(type, shape, MemoryKind::parameter)),
      value_source_([](const Array& target) { target.type->zero(target); }) {}

/// Another rank may be about to export the model that this one is done with.
RETAPE_INLINE ParameterWeights::~ParameterWeights() {
  if (!master_is_cut_) return;
  Offer last = *master_offer_;
  last.part = [part = Offer::Part{master_, revision_}] { return part; };
  shard_->ranks->keep_until_next_collective(std::move(last));
}

RETAPE_INLINE Array ParameterWeights::narrow() const {
  if (!value_is_deferred_.load(std::memory_order_acquire)) return {};
  const std::lock_guard lock(mutex_);
  return narrow_;
}

RETAPE_INLINE Array ParameterWeights::widest() const {
  const std::lock_guard lock(mutex_);
  if (narrow_.defined()) return narrow_;
  if (!master_source_) return master_.defined() ? precise() : value();
  const UsingBlocks writing(Writes::anything);
  Array copy = Array::allocate(*type().wide, value_.shape());
  master_source_(copy);
  return copy;
}

RETAPE_INLINE Array ParameterWeights::widened_copy() const {
  const Array weights = widest();
  const UsingBlocks reading(Writes::nothing);
  return weights.copied(type().widened(),
                        narrow().defined() ? MemoryKind::parameter : MemoryKind::activation);
}

RETAPE_INLINE void ParameterWeights::set_shard(std::shared_ptr<Shard> shard) {
  const std::lock_guard lock(mutex_);
  if (master_is_cut_) set_master(gathered_master());
  shard_ = std::move(shard);
  master_offer_ = nullptr;
  if (!shard_ || !is_16_bit()) return;
  const auto part = [this]() -> std::optional<Offer::Part> {
    if (!has_master_) return std::nullopt;
    return Offer::Part{master_is_cut_ ? master_ : shard_->range.of(master()), revision_};
  };
  master_offer_ = shard_->ranks->offer(
      {"the fp32 master of " + shard_->name, type().wide, value_.shape(), {}, part});
}

RETAPE_INLINE void ParameterWeights::cut_master() {
  const std::lock_guard lock(mutex_);
  if (!shard_ || !has_master_ || master_is_cut_) return;
  const OutsideStep outside;
  master().storage->bypass_cache();
  master_ = shard_->range.of(master_).copied(*type().wide, MemoryKind::parameter);
  master_is_cut_ = true;
  revision_ = 0;
}

RETAPE_INLINE void ParameterWeights::set_master(Array whole) {
  const std::lock_guard lock(mutex_);
  value();
  whole.make_exclusive(MemoryKind::parameter);
  master_ = std::move(whole);
  master_source_ = nullptr;
  master_is_cut_ = false;
}

RETAPE_INLINE std::array<const Storage*, 2> ParameterWeights::blocks() const {
  const std::lock_guard lock(mutex_);
  return {(narrow_.defined() ? narrow_ : value_).storage.get(), master_.storage.get()};
}

RETAPE_INLINE std::uint64_t ParameterWeights::value_digest() const {
  constexpr Index piece = Index{1} << 20;  // so that no large table is widened whole
  const OutsideStep outside;
  Array all = narrow();
  if (!all.defined()) all = value();
  const Index count = all.shape().numel();
  all = all.viewed(Layout::contiguous({count}));
  const UsingBlocks reading(Writes::nothing);
  std::uint64_t digest = 0;
  for (Index first = 0; first < count; first += piece) {
    Array part = all.viewed(all.layout.sliced(0, first, std::min(piece, count - first)));
    if (*part.type != type()) part = part.copied(type(), MemoryKind::parameter);
    digest +=
        digest_term(type().digest(part.address(), part.shape()[0] * type().element_bytes), first);
  }
  return digest;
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
  forget_master();
  if (other.narrow_.defined()) {
    drop_value();
    narrow_ = other.narrow_;  // nothing writes to it
    return;
  }
  if (other.value_source_) return defer(other.value_source_, other.master_source_);
  overwrite(other.value_);
  master_source_ = other.master_source_;
  if (other.master_.defined())
    master_ = other.precise().copied(*type().wide, MemoryKind::parameter);
}

RETAPE_INLINE void ParameterWeights::drop_master() {
  const std::lock_guard lock(mutex_);
  has_master_ = false;
  forget_master();
  master_source_ = nullptr;
}

RETAPE_INLINE void ParameterWeights::make_writable() {
  own_precise();
  value_.make_exclusive(MemoryKind::parameter);
  if (has_master_) master_.make_exclusive(MemoryKind::parameter);
}

RETAPE_INLINE void ParameterWeights::overwrite(const Array& source) {
  const std::lock_guard lock(mutex_);
  const UsingBlocks writing(Writes::anything);
  make_room();
  ++revision_;
  if (master_is_cut_) forget_master();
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
  const UsingBlocks writing(Writes::anything);
  make_room();
  ++revision_;
  forget_master();
  value_source_ = std::move(value);
  master_source_ = has_master_ ? std::move(master) : nullptr;
  value_is_deferred_ = true;
}

RETAPE_INLINE void ParameterWeights::defer_widening(const ArrayType& stored,
                                                    const WeightSource& read) {
  const std::lock_guard lock(mutex_);
  const UsingBlocks writing(Writes::anything);
  Array narrow = Array::allocate(stored, value_.shape(), MemoryKind::parameter);
  narrow.storage->bypass_cache();
  read(narrow);
  drop_value();
  narrow_ = std::move(narrow);
}

RETAPE_INLINE void ParameterWeights::forget_master() {
  master_ = {};
  master_is_cut_ = false;
}

RETAPE_INLINE void ParameterWeights::drop_value() {
  if (value_.defined()) value_.storage->bypass_cache();
  value_.storage = nullptr;
  value_source_ = nullptr;
  value_is_deferred_ = true;
}

RETAPE_INLINE void ParameterWeights::make_room() const {
  if (value_.defined()) return value_.make_exclusive(MemoryKind::parameter);
  value_.storage = Array::allocate(type(), value_.shape(), MemoryKind::parameter).storage;
  narrow_ = {};
}

RETAPE_INLINE void ParameterWeights::compute_value() const {
  const std::lock_guard lock(mutex_);
  if (!value_is_deferred_) return;  // another thread was first
  const OutsideStep outside;
  if (const Array narrow = narrow_; narrow.defined()) {
    make_room();
    narrow.copy_to(value_);
  } else {
    value_source_(value_);
  }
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
