// A rule with its type erased, what an optimizer keeps for one parameter, and the parts of an
// update that are the same for every rule.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "retape/optim/rule.hpp"
#include "retape/tensor/parameter_state.hpp"

namespace retape::detail {

struct ParameterUpdate;

/// An update whose checks and allocations are done. Calling it changes the weights.
using PendingUpdate = std::function<void()>;

/// A rule's code for the parameters of one wide type on one device.
struct RuleKernel {
  std::string_view element;
  std::string_view device;
  /// The updates share one rule, and must outlive the result.
  PendingUpdate (*prepare)(std::span<const ParameterUpdate> updates);
};

struct AnyRule {
  std::shared_ptr<const void> options;  ///< the rule itself
  std::string_view name;
  double lr;
  std::optional<double> weight_decay;  ///< empty if the rule has no such member
  bool needs_whole_tensors;
  std::vector<optim::State> (*state)(const void* options, const Shape& shape);
  const std::vector<RuleKernel>* kernels;
};

/// Consecutive elements of a parameter, in row-major order.
struct ElementRange {
  Index start;
  Index end;
};

/// An optimizer's settings and state for one parameter.
struct OptimizerSlot {
  struct State {
    optim::State declared;
    Array array{};  ///< undefined until the first update, and if the state is turned off
  };

  std::shared_ptr<const AnyRule> rule;
  double rule_lr_scale = 1;  ///< the rule's `lr` over the one that the optimizer was made with
  double lr_scale = 1;
  std::optional<double> weight_decay;  ///< overrides the rule's
  std::optional<ElementRange> range;   ///< empty for the whole parameter
  Index steps = 0;
  std::vector<State> states;

  Shape shape_of(const State& state, const Shape& parameter) const {
    return range ? Shape{range->end - range->start} : state.declared.shape.value_or(parameter);
  }
};

/// One parameter's part in a step.
struct ParameterUpdate {
  ParameterState* parameter;
  OptimizerSlot* slot;
  double lr;
  double weight_decay;
  optim::Step step;
};

/// Gives each state that does not exist yet its initial value.
void allocate_state(OptimizerSlot& slot, const ParameterState& parameter);

/// Makes the parameters writable, and returns the addresses that an element-wise kernel needs.
std::vector<UpdateTask> element_tasks(std::span<const ParameterUpdate> updates);

/// Calls a rule's `update_tensor` on the weights, the gradient and the states, in that order, and
/// leaves the results in their places.
using TensorUpdate = void (*)(const ParameterUpdate& update, std::span<Array> tensors);

PendingUpdate prepare_tensor_updates(std::span<const ParameterUpdate> updates, TensorUpdate call);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/optim/any_rule.ipp"
#endif
