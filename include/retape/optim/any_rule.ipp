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

RETAPE_INLINE UpdateTask element_task(const ParameterUpdate& update) {
  ParameterState& parameter = *update.parameter;
  const OptimizerSlot& slot = *update.slot;
  parameter.begin_update();
  const ElementRange range = slot.range.value_or(ElementRange{0, parameter.shape.numel()});
  const auto start_of = [&](const Array& array) {
    return static_cast<char*>(array.address()) + range.start * array.type->element_bytes;
  };
  UpdateTask task;
  task.count = range.end - range.start;
  task.weights = start_of(parameter.precise());
  task.gradient = start_of(parameter.gradient.total());
  if (parameter.is_16_bit()) {
    const bool is_bf16 = parameter.type().element == element_name<bf16>();
    task.rounded = start_of(parameter.value());
    task.rounding = is_bf16 ? Rounding::to_bf16 : Rounding::to_fp16;
  }
  for (std::size_t k = 0; k < slot.states.size(); ++k) {
    task.state[k] = slot.states[k].array.address();
  }
  return task;
}

RETAPE_INLINE void commit_tensors(const ParameterUpdate& update, Array weights,
                                  std::span<Array> states) {
  ParameterState& parameter = *update.parameter;
  OptimizerSlot& slot = *update.slot;
  const auto check = [&](const Array& result, const Shape& shape, std::string_view what) {
    if (result.defined() && result.shape() == shape) return;
    fail(slot.rule->name, "update_tensor left '", what, "' of ", parameter.description(),
         result.defined() ? join(" with shape ", result.shape()) : " undefined",
         "; it must have shape ", shape);
  };
  check(weights, parameter.shape, "weight");
  for (std::size_t k = 0; k < states.size(); ++k) {
    const OptimizerSlot::State& state = slot.states[k];
    if (!state.declared.enabled) continue;
    check(states[k], state.array.shape(), state.declared.name);
    // A result may be a view, or share its memory with the weights or the gradient.
    states[k].make_exclusive(MemoryKind::optimizer);
  }
  // A GPU reports a bad index late, and nothing may change until then.
  if (weights.type->device != Cpu::name) {
    const auto undo = [&](const Array& old, const Array& updated) {
      parameter.kernels->undo_after_bad_index(old.address(), updated.address(),
                                              updated.storage->bytes());
    };
    weights.make_exclusive(MemoryKind::optimizer);
    undo(parameter.precise(), weights);
    for (std::size_t k = 0; k < states.size(); ++k) {
      if (slot.states[k].declared.enabled) undo(slot.states[k].array, states[k]);
    }
  }
  parameter.begin_update();

  ++slot.steps;
  for (std::size_t k = 0; k < states.size(); ++k) {
    if (slot.states[k].declared.enabled) slot.states[k].array = std::move(states[k]);
  }
  weights.copy_to(parameter.value());
  if (parameter.has_master()) weights.copy_to(parameter.precise());
}

}  // namespace retape::detail
