// A parameter's elements: its value and, for a 16-bit parameter that trains, an fp32 master.
//
// Both are computed only when somebody needs them. A model that is built and then loaded thus draws
// no random numbers, and a 16-bit weight that is frozen before training starts never has a master.
// When they are computed has no effect on any bit of them.
//
// A float value that came from 16 bits stays in that narrow form until `value()` is first called.
// Linear layers and embeddings can read the narrow form, so a frozen one is never widened.
//
// Under sharding, a master is *cut* to this rank's range whenever all ranks are known to agree on
// it: after a broadcast, a restore or an optimizer's step. Setting it makes it whole again.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "retape/core/shard.hpp"

namespace retape::detail {

/// Writes all elements of a contiguous array, whose type is the parameter's or the wide one. Every
/// call must write the same numbers, rounded to that type.
using WeightSource = std::function<void(const Array& target)>;

class ParameterWeights {
 public:
  /// The value starts as zeros. Its memory is allocated at once, so that a model that does not fit
  /// fails when it is built, and a forward pass allocates no weights.
  ParameterWeights(const ArrayType& type, const Shape& shape);
  ParameterWeights(const ParameterWeights&) = delete;
  ParameterWeights& operator=(const ParameterWeights&) = delete;
  ~ParameterWeights();

  const ArrayType& type() const { return *value_.type; }
  bool is_16_bit() const { return type().wide != nullptr; }

  /// Whether updates apply to an fp32 master. The master may not have been allocated yet.
  bool has_master() const { return has_master_; }
  const ArrayType& precise_type() const { return has_master_ ? *type().wide : type(); }

  /// The elements that layers compute with. Several threads may call this at once.
  const Array& value() const {
    if (value_is_deferred_.load(std::memory_order_acquire)) [[unlikely]] {
      compute_value();
    }
    return value_;
  }

  /// The value in 16 bits, or an undefined array if it is not kept so.
  Array narrow() const;

  /// The master if there is one, and otherwise the value. The first call allocates the master, and
  /// one that is cut is gathered from the ranks.
  Array precise() const { return master_is_cut_ ? gathered_master() : own_precise(); }

  /// The same as far as this rank has it.
  const Array& own_precise() const { return has_master_ ? master() : value(); }

  /// The numbers of `precise()`, in whichever type they are kept. Unlike `precise()`, it leaves no
  /// master allocated, and a narrow value narrow.
  Array widest() const;

  /// A copy of those in the wide type.
  Array widened_copy() const;

  /// Null unless the parameter is, or was, in a DataParallel that shards.
  const std::shared_ptr<Shard>& shard() const { return shard_; }
  /// A master that is cut is gathered first.
  void set_shard(std::shared_ptr<Shard> shard);
  bool master_is_cut() const { return master_is_cut_; }
  /// Keeps only this rank's range of the master, if there is a shard. All ranks call it.
  void cut_master();
  /// Replaces the master, and leaves the value.
  void set_master(Array whole);

  /// The blocks that it has now, of which some may be null.
  std::array<const Storage*, 2> blocks() const;

  /// A hash of `value()` that leaves a narrow value narrow, and is the same in either form.
  std::uint64_t value_digest() const;

  /// Gives a 16-bit value that has no master one that equals the value.
  void ensure_master() { has_master_ = is_16_bit(); }

  /// Whether the master has more precision than the value, and has yet to be computed.
  bool master_is_deferred() const;

  /// Computes such a master. Any thread may call this.
  void compute_deferred_master() const;

  /// Makes these weights equal to `other`'s, which have the same type and shape.
  void copy_weights(const ParameterWeights& other);

  /// Prepares an update in place. Tensors that were read from the parameter keep their value.
  void make_writable();

 protected:
  void drop_master();

  /// `source` has the parameter's shape, and its type or the wide one.
  void overwrite(const Array& source);

  /// Replaces the elements without computing them. An empty `master` stands for the value, widened.
  void defer(WeightSource value, WeightSource master);

  /// Makes `read` fill an array of the 16-bit type `stored`, which then stands for a float value.
  void defer_widening(const ArrayType& stored, const WeightSource& read);

 private:
  void drop_value();
  /// Gives the value memory of its own, and forgets any narrow form.
  void make_room() const;
  void compute_value() const;
  const Array& master() const;
  Array gathered_master() const { return shard_->ranks->request(*master_offer_); }
  void forget_master();

  mutable Array value_;  ///< has no storage while the value is narrow
  mutable Array narrow_;
  mutable Array master_;                ///< undefined until it is needed
  mutable WeightSource value_source_;   ///< set while the value is deferred
  mutable WeightSource master_source_;  ///< set while the master is deferred and is not the value
  mutable std::atomic<bool> value_is_deferred_ = true;
  mutable std::recursive_mutex mutex_;
  bool has_master_ = false;
  bool master_is_cut_ = false;
  std::uint64_t revision_ = 0;  ///< counts the assignments since the master was last cut
  std::shared_ptr<Shard> shard_;
  std::shared_ptr<const Offer> master_offer_;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/tensor/parameter_weights.ipp"
#endif
