// What all handles of one parameter share: its weights, its gradient, and the records by which
// updates that would silently go wrong are refused.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "retape/autograd/tape/origin.hpp"
#include "retape/autograd/tape/variable.hpp"
#include "retape/core/kernel_arguments.hpp"
#include "retape/tensor/array_type.hpp"
#include "retape/tensor/parameter_weights.hpp"
#include "retape/tensor/state_owner.hpp"

namespace retape::detail {

/// The kernels that norms and scaling need for gradients of one type. Each call takes many
/// gradients at once. A sum of squares lies in the device's memory.
struct GradientKernels {
  CachingAllocator& (*allocator)();
  Download (*download_later)(const void* device, std::size_t bytes);
  void (*undo_after_bad_index)(const void* old, void* updated, std::size_t bytes);
  Download (*share_checks)(int rank, int ranks, const GatherOnDevice& gather);
  Index norm_piece;
  void (*sum_squares)(std::span<const GradientSpan> gradients, double* sums);
  void (*add_up)(const double* sums, Index count, double* total);
  void (*scale)(std::span<const GradientSpan> gradients, double factor);
  void (*clip)(std::span<const GradientSpan> gradients, const double* sum_of_squares,
               double max_norm);
};

template <Floating C, DeviceTag Device>
inline constexpr GradientKernels gradient_kernels{
    .allocator = &Backend<Device>::allocator,
    .download_later = &Backend<Device>::download_later,
    .undo_after_bad_index = &Backend<Device>::undo_after_bad_index,
    .share_checks = &Backend<Device>::share_checks,
    .norm_piece = Backend<Device>::norm_piece,
    .sum_squares = &Backend<Device>::template sum_squares<C>,
    .add_up = &Backend<Device>::add_up,
    .scale = &Backend<Device>::template scale<C>,
    .clip = &Backend<Device>::template clip<C>};

/// Everything about one parameter. Tied parameters share it.
struct ParameterState : Leaf, Membership, ParameterWeights {
  static constexpr LiveMember::Kind member_kind = LiveMember::Kind::parameter;

  /// The parameter starts as zeros.
  ParameterState(const ArrayType& value_type, const Shape& sizes,
                 const GradientKernels& gradient_table);

  ParameterState(const Array& initial, const GradientKernels& gradient_table);

  const GradientKernels* kernels;
  /// Whether the master survives freezing, because updates have added up in it or an optimizer may
  /// add some.
  bool keeps_master = false;
  bool loaded_lazily = false;     ///< whether a file may still have to supply the master
  bool optimized = false;         ///< whether an optimizer has this parameter
  std::size_t state_bytes = 0;    ///< of that optimizer's state for it, on all ranks together
  bool is_updated_whole = false;  ///< whether that optimizer's rule needs whole tensors
  double adapter_scale = 1;       ///< of LoRA's B; here, so that a list of parameters knows it
  /// The `version` at which a DataParallel found that the ranks' values differ.
  std::optional<std::uint64_t> diverged_version;

  void set_trainable(bool enabled);

  /// The shard by which optimizers divide their work, or null.
  Shard* active_shard() const { return shard() && shard()->is_active ? shard().get() : nullptr; }

  /// Call this before an update that may be too small for a 16-bit value.
  void keep_master();

  /// The same, but the master is allocated only when it is first used. By then it may be sharded.
  void keep_master_later() {
    ensure_master();
    keeps_master = true;
  }

  bool has_lasting_master() const { return keeps_master; }

  void set_lasting_master(bool lasting);

  /// Call this before every update in place. Tensors that were read from the parameter keep their
  /// value.
  void begin_update();

  /// `source` has the parameter's shape, and its type or the wide one.
  void assign(const Array& source);

  /// Like `assign`, but the value and the master are computed only when they are needed. An empty
  /// `master` stands for the value, widened.
  void assign_later(WeightSource value, WeightSource master);

  /// Sets a float parameter from the 16-bit type `stored`, and keeps it in that type for now.
  void assign_narrow(const ArrayType& stored, const WeightSource& read);

  /// Sets the parameter as the functions of `nn::init` do.
  void initialize(const WeightSource& source);

  /// Implements `parameter = tensor`, whose right side often reads the parameter and its gradient.
  void assign_by_operator(const Array& source);

  /// A loop that updates a module's parameters by hand skips any that `visit` forgot. This marks
  /// such a parameter if it got a gradient in the same backward pass and belongs to no known
  /// module. It may still be updated later in this step, so only the next backward pass refuses it.
  void note_update_by_hand() const;

  /// `cast<float>` gives the rounded value. While there is a gradient, such a cast is taken as the
  /// start of an update by hand, which `refuse_rounded_update` then catches.
  void note_widened(const Array& result);

  /// Call this before `copy_` of an fp32 tensor, which would replace the master by such an update.
  void refuse_rounded_update() const;

 private:
  static Upkeep upkeep_of(const Leaf& leaf);

  void note_new_value();

  void note_assignment();

  std::weak_ptr<Storage> widened_;
};

/// Call this if the parameter's master may still be in a file. It is then read when any op is next
/// recorded or any optimizer steps, even if this parameter takes no part. A run that has begun thus
/// depends on no file, and a parameter that is frozen before then never has a master.
void read_master_before_training(const std::shared_ptr<ParameterState>& state);

/// Gives the tensor that the thread reads in place of a parameter, or null for the parameter's own
/// value. The pointer is null outside an `nn::Substitution`.
using Substitutes = std::function<const Variable*(const ParameterState& parameter)>;
inline thread_local const Substitutes* substitutes = nullptr;

/// Returns the parameter's value as an op's input, or an undefined handle for a null state.
Variable read_parameter(const std::shared_ptr<ParameterState>& state);

/// The same for an op that takes a narrow weight, which it gets if it has no gradient to give.
Variable read_weight(const std::shared_ptr<ParameterState>& state);

using OwnedState = StateOwner<ParameterState>;

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/tensor/parameter_state.ipp"
#endif
