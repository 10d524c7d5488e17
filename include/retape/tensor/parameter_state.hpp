// What all handles of one parameter share: its weights, its gradient, and the records by which
// updates that would silently go wrong are refused.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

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
  void (*download)(const void* device, void* host, std::size_t bytes);
  void (*settle_checks)();
  void (*sum_of_squares)(std::span<const GradientSpan> gradients, double* total);
  void (*scale)(std::span<const GradientSpan> gradients, double factor);
  void (*clip)(std::span<const GradientSpan> gradients, const double* sum_of_squares,
               double max_norm);
};

template <Floating C, DeviceTag Device>
inline constexpr GradientKernels gradient_kernels{
    .allocator = &Backend<Device>::allocator,
    .download = &Backend<Device>::download,
    .settle_checks = &Backend<Device>::settle_checks,
    .sum_of_squares = &Backend<Device>::template sum_of_squares<C>,
    .scale = &Backend<Device>::template scale<C>,
    .clip = &Backend<Device>::template clip<C>};

/// Everything about one parameter. Tied parameters share it.
struct ParameterState : Leaf, Membership, ParameterWeights {
  static constexpr LiveMember::Kind member_kind = LiveMember::Kind::parameter;

  /// The parameter starts as zeros.
  ParameterState(const ArrayType& value_type, const Shape& sizes,
                 const GradientKernels& gradient_table)
      : Leaf(value_type, sizes), ParameterWeights(value_type, sizes), kernels(&gradient_table) {
    unlisted = true;
    set_trainable(true);
  }

  ParameterState(const Array& initial, const GradientKernels& gradient_table)
      : ParameterState(*initial.type, initial.shape(), gradient_table) {
    overwrite(initial);
  }

  const GradientKernels* kernels;
  /// Whether the master survives freezing, because updates have added up in it or an optimizer may
  /// add some.
  bool keeps_master = false;
  bool optimized = false;    ///< whether an optimizer has this parameter
  double adapter_scale = 1;  ///< of LoRA's B; here, so that a list of parameters knows it
  /// The `version` at which a DataParallel found that the ranks' values differ.
  std::optional<std::uint64_t> diverged_version;

  void set_trainable(bool enabled) {
    trainable = enabled;
    if (!enabled) {
      gradient.drop();
      if (!keeps_master) drop_master();
    } else {
      ensure_master();
    }
  }

  /// Call this before an update that may be too small for a 16-bit value.
  void keep_master() {
    ensure_master();
    if (has_master()) precise();
    keeps_master = true;
  }

  bool has_lasting_master() const { return keeps_master; }

  void set_lasting_master(bool lasting) {
    if (lasting) return keep_master();
    keeps_master = false;
    if (!trainable) drop_master();
  }

  /// Call this before every update in place. Tensors that were read from the parameter keep their
  /// value.
  void begin_update() {
    make_writable();
    note_new_value();
  }

  /// `source` has the parameter's shape, and its type or the wide one.
  void assign(const Array& source) {
    overwrite(source);
    note_assignment();
  }

  /// Like `assign`, but the value and the master are computed only when they are needed. An empty
  /// `master` stands for the value, widened.
  void assign_later(WeightSource value, WeightSource master) {
    defer(std::move(value), std::move(master));
    if (keeps_master) precise();
    note_assignment();
  }

  /// Sets the parameter as the functions of `nn::init` do.
  void initialize(const WeightSource& source) {
    if (is_16_bit()) refuse_rounded_update();
    assign_later(source, source);
  }

  /// Implements `parameter = tensor`, whose right side often reads the parameter and its gradient.
  void assign_by_operator(const Array& source) {
    require_complete_gradient("Parameter");
    const bool in_use = gradient.defined() || keeps_master || !trainable || !unlisted;
    if (source.type->wide != nullptr && in_use) {
      fail("Parameter", "assigning a 16-bit tensor to ", description(),
           " would round small updates away; use add_ or lerp_ for an update, or copy_ to set it");
    }
    assign(source);
    if (gradient.defined()) gradient.add_flaw(GradientSum::Flaw::spent);
  }

  /// A loop that updates a module's parameters by hand skips any that `visit` forgot. This marks
  /// such a parameter if it got a gradient in the same backward pass and belongs to no known
  /// module. It may still be updated later in this step, so only the next backward pass refuses it.
  void note_update_by_hand() const {
    if (!accounted_for) return;
    const auto peer = std::static_pointer_cast<ParameterState>(unlisted_peer.lock());
    if (peer && peer->unlisted && !peer->accounted_for && peer->gradient.defined()) {
      peer->gradient.add_flaw(GradientSum::Flaw::ignored);
    }
  }

  /// `cast<float>` gives the rounded value. While there is a gradient, such a cast is taken as the
  /// start of an update by hand, which `refuse_rounded_update` then catches.
  void note_widened(const Array& result) {
    if (gradient.defined()) widened_ = result.storage;
  }

  /// Call this before `copy_` of an fp32 tensor, which would replace the master by such an update.
  void refuse_rounded_update() const {
    if (widened_.expired() || !gradient.defined()) return;
    fail("copy_", "cast<float> of ", description(),
         " is its rounded value, so copying an update of that back would round small updates "
         "away; use add_ or lerp_, or call zero_grad() first to set it");
  }

 private:
  void note_new_value() {
    ++version;
    missed_by_load.clear();
    widened_.reset();
  }

  void note_assignment() {
    note_new_value();
    if (!gradient.defined()) return;
    unlisted = false;
    note_update_by_hand();
  }

  std::weak_ptr<Storage> widened_;
};

using OwnedState = StateOwner<ParameterState>;

}  // namespace retape::detail
