// A rule with its type erased, what an optimizer keeps for one parameter, and the parts of an
// update that are the same for every rule.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "retape/core/pager.hpp"
#include "retape/optim/rule.hpp"
#include "retape/tensor/parameter_state.hpp"

namespace retape::detail {

struct OptimizerSlot;
struct ParameterUpdate;

inline constexpr std::size_t functor_alignment = __STDCPP_DEFAULT_NEW_ALIGNMENT__;

/// A rule's code for the parameters of one wide type on one device. These are plain functions, so
/// that each rule adds little to a program's compile time.
struct RuleKernel {
  std::string_view element;
  std::string_view device;

  /// An element-wise rule first writes a functor for each parameter, and then runs them together.
  std::size_t functor_bytes = 0;
  void (*make_functor)(const ParameterUpdate& update, void* functor) = nullptr;
  void (*update_elements)(std::span<const UpdateTask> tasks, const void* functors) = nullptr;

  /// A rule that needs whole tensors updates one parameter at a time.
  /// It stores the new state, and returns the new weights.
  Array (*update_tensor)(const ParameterUpdate& update, const Array& weights,
                         const Array& gradient) = nullptr;
};

/// A rule's kernels for float and double on the two devices. Those that were not compiled are
/// empty.
using RuleKernels = std::array<RuleKernel, 4>;

/// The base of an ErasedRule, which adds the rule itself.
struct AnyRule {
  std::string_view name;
  double lr;
  std::optional<double> weight_decay;  ///< empty if the rule has no such member
  bool needs_whole_tensors;
  std::size_t state_count;
  /// Fills in the `state_count` declarations of the slot's states.
  void (*declare_states)(OptimizerSlot& slot, const Shape& shape);
  const RuleKernels* kernels;
};

/// An optimizer's settings and state for one parameter.
struct OptimizerSlot {
  struct State {
    optim::State declared;
    Array array{};  ///< undefined until the first update, and if the state is turned off
    std::shared_ptr<const Offer> offer{};  ///< set while the slot is sharded
  };

  std::shared_ptr<const AnyRule> rule;
  double rule_lr_scale = 1;  ///< the rule's `lr` over the one that the optimizer was made with
  double lr_scale = 1;
  std::optional<double> weight_decay;  ///< overrides the rule's
  std::optional<ElementRange> range;   ///< empty for the whole parameter
  Index steps = 0;
  std::vector<State> states;
  std::shared_ptr<Shard> shard;  ///< the one that the states are divided by, or null
  std::optional<int> owner;      ///< under a shard, the rank that has a whole-tensor rule's states

  /// For a slot whose states are about to be replaced.
  void forget_sharding() {
    shard = nullptr;
    owner.reset();
  }

  /// A state of all ranks together.
  Array whole(const State& state) const {
    return shard ? shard->ranks->request(*state.offer) : state.array;
  }

  /// The shape of `whole`.
  Shape shape_of(const State& state, const Shape& parameter) const {
    return range ? Shape{range->end - range->start} : state.declared.shape.value_or(parameter);
  }
};

/// One parameter's part in a step.
struct ParameterUpdate {
  ParameterState* parameter;
  OptimizerSlot* slot;
  const RuleKernel* kernel;
  double lr;
  double weight_decay;
  optim::Step step;
  const std::byte* functor = nullptr;  ///< of an element-wise rule

  Ranks* ranks() const {
    return parameter->active_shard() != nullptr ? parameter->active_shard()->ranks.get() : nullptr;
  }
};

/// Divides the states as the parameter is now sharded, or makes them whole if it is not. All ranks
/// call it in the same order.
void follow_sharding(OptimizerSlot& slot, ParameterState& parameter);

/// Adds the blocks that the update reads and writes.
void add_blocks(const ParameterUpdate& update, Blocks& blocks);

/// Gives each state that does not exist yet its initial value.
void allocate_state(OptimizerSlot& slot, const ParameterState& parameter);

/// Makes the parameter writable, and returns the addresses that an element-wise kernel needs.
UpdateTask element_task(const ParameterUpdate& update);

/// Checks the results of a rule's `update_tensor`, and only then stores the states. Returns the
/// weights, which replace `old_weights`.
Array commit_states(const ParameterUpdate& update, const Array& old_weights, Array weights,
                    std::span<Array> states);

/// Ends such an update.
void store_weights(const ParameterUpdate& update, const Array& weights);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/optim/any_rule.ipp"
#endif
