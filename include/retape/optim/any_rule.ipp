#pragma once

#include <cstddef>
#include <utility>

#include "retape/optim/any_rule.hpp"

namespace retape::detail {

RETAPE_INLINE void allocate_state(OptimizerSlot& slot, const ParameterState& parameter) {
  const ArrayType& type = parameter.gradient.type();
  for (OptimizerSlot::State& state : slot.states) {
    if (!state.declared.enabled || state.array.defined()) continue;
    const Shape shape = slot.shape_of(state, parameter.shape);
    const double initial = state.declared.initial;
    if (initial == 0) {
      state.array = Array::zeros(type, shape, MemoryKind::optimizer);
      continue;
    }
    const auto narrow = static_cast<float>(initial);
    const Array scalar = Array::allocate(type, {}, MemoryKind::optimizer);
    type.upload(type.element_bytes == sizeof narrow ? static_cast<const void*>(&narrow) : &initial,
                scalar.address(), type.element_bytes);
    state.array = scalar.viewed(scalar.layout.expanded(shape)).copied(type, MemoryKind::optimizer);
  }
}

RETAPE_INLINE std::vector<UpdateTask> element_tasks(std::span<const ParameterUpdate> updates) {
  std::vector<UpdateTask> tasks(updates.size());
  for (std::size_t k = 0; k < updates.size(); ++k) {
    ParameterState& parameter = *updates[k].parameter;
    const OptimizerSlot& slot = *updates[k].slot;
    parameter.begin_update();
    const ElementRange range = slot.range.value_or(ElementRange{0, parameter.shape.numel()});
    const auto start_of = [&](const Array& array) {
      return static_cast<char*>(array.address()) + range.start * array.type->element_bytes;
    };
    UpdateTask& task = tasks[k];
    task.count = range.end - range.start;
    task.weights = start_of(parameter.precise());
    task.gradient = start_of(parameter.gradient.total());
    if (parameter.is_16_bit()) {
      task.rounded = start_of(parameter.value());
      task.rounding =
          parameter.type().element == element_name<bf16>() ? Rounding::to_bf16 : Rounding::to_fp16;
    }
    for (std::size_t j = 0; j < slot.states.size(); ++j) {
      task.state[j] = slot.states[j].array.address();
    }
  }
  return tasks;
}

/// The rule works on handles, so the parameter and its state change only after it has returned and
/// its results have been checked.
RETAPE_INLINE void update_whole_tensor(const ParameterUpdate& update, TensorUpdate call) {
  ParameterState& parameter = *update.parameter;
  OptimizerSlot& slot = *update.slot;
  std::vector<Array> tensors{parameter.precise(), parameter.gradient.snapshot()};
  for (const OptimizerSlot::State& state : slot.states) tensors.push_back(state.array);
  call(update, tensors);

  const auto check = [&](const Array& result, const Shape& shape, std::string_view what) {
    if (result.defined() && result.shape() == shape) return;
    fail(slot.rule->name, "update_tensor left '", what, "' of ", parameter.description(),
         result.defined() ? join(" with shape ", result.shape()) : " undefined",
         "; it must have shape ", shape);
  };
  const Array& weights = tensors[0];
  const std::span<Array> states = std::span(tensors).subspan(2);
  check(weights, parameter.shape, "weight");
  for (std::size_t k = 0; k < states.size(); ++k) {
    const OptimizerSlot::State& state = slot.states[k];
    if (!state.declared.enabled) continue;
    check(states[k], state.array.shape(), state.declared.name);
    // A result may be a view, or share its memory with the weights or the gradient.
    states[k].make_exclusive(MemoryKind::optimizer);
  }
  parameter.begin_update();

  ++slot.steps;
  for (std::size_t k = 0; k < states.size(); ++k) {
    if (slot.states[k].declared.enabled) slot.states[k].array = std::move(states[k]);
  }
  weights.copy_to(parameter.value());
  if (parameter.has_master()) weights.copy_to(parameter.precise());
}

RETAPE_INLINE PendingUpdate prepare_tensor_updates(std::span<const ParameterUpdate> updates,
                                                   TensorUpdate call) {
  // A GPU reports a bad index late. Element-wise kernels look for one themselves, but ops do not.
  updates.front().parameter->kernels->settle_checks();
  return [updates, call] {
    const NoGrad no_grad;
    for (const ParameterUpdate& update : updates) update_whole_tensor(update, call);
  };
}

}  // namespace retape::detail
