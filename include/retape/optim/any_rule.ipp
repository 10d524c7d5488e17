#pragma once

#include <cstddef>
#include <utility>

#include "retape/optim/any_rule.hpp"

namespace retape::detail {

/// Whether this rank has none of the slot's states.
inline bool lies_elsewhere(const OptimizerSlot& slot) {
  return slot.owner && *slot.owner != slot.shard->ranks->rank();
}

RETAPE_INLINE void follow_sharding(OptimizerSlot& slot, ParameterState& parameter) {
  if (parameter.shard() && !parameter.shard()->is_active) parameter.set_shard(nullptr);
  const std::shared_ptr<Shard>& shard = parameter.shard();
  if (parameter.gradient.cut() && parameter.gradient.cut() != shard) {
    parameter.gradient.assign(parameter.gradient.snapshot());
  }
  parameter.cut_master();
  if (slot.shard == shard) return;
  std::vector<Array> wholes(slot.states.size());
  for (std::size_t k = 0; k < wholes.size(); ++k) {
    if (slot.steps > 0 && slot.states[k].declared.enabled) wholes[k] = slot.whole(slot.states[k]);
  }
  slot.shard = shard;
  slot.owner.reset();
  if (shard && slot.rule->needs_whole_tensors)
    slot.owner = shard->ranks->choose_owner(parameter.shape.numel());
  if (shard) ++shard->optimizers;
  for (std::size_t k = 0; k < wholes.size(); ++k) {
    OptimizerSlot::State& state = slot.states[k];
    state.offer = nullptr;
    state.array = lies_elsewhere(slot) ? Array{} : std::move(wholes[k]);
    if (state.array.defined() && shard && !slot.owner) {
      state.array.storage->bypass_cache();
      state.array = shard->range.of(state.array).copied(*state.array.type, MemoryKind::optimizer);
    }
    if (state.array.defined()) state.array.make_exclusive(MemoryKind::optimizer);
    if (!shard) continue;
    state.offer = shard->ranks->offer(
        {join("the state '", state.declared.name, "' of optimizer ", shard->optimizers, " for ",
              shard->name),
         &parameter.gradient.type(), slot.shape_of(state, parameter.shape), slot.owner,
         [&slot, &state] {
           return Offer::Part{state.array, static_cast<std::uint64_t>(slot.steps)};
         }});
  }
  safe_point();
}

RETAPE_INLINE void add_blocks(const ParameterUpdate& update, Blocks& blocks) {
  blocks.push_back(update.parameter->gradient.total().storage.get());
  for (const Storage* block : update.parameter->blocks()) blocks.push_back(block);
  for (const OptimizerSlot::State& state : update.slot->states)
    blocks.push_back(state.array.storage.get());
}

RETAPE_INLINE void allocate_state(OptimizerSlot& slot, const ParameterState& parameter) {
  if (lies_elsewhere(slot)) return;
  const ArrayType& type = parameter.gradient.type();
  for (OptimizerSlot::State& state : slot.states) {
    if (!state.declared.enabled || state.array.defined()) continue;
    const Shape shape = slot.shard && !slot.owner ? Shape{slot.shard->range.size()}
                                                  : slot.shape_of(state, parameter.shape);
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
  const ElementRange range = slot.shard
                                 ? slot.shard->range
                                 : slot.range.value_or(ElementRange{0, parameter.shape.numel()});
  const auto start_of = [&](const Array& array, bool is_cut = false) {
    return (is_cut ? array : range.of(array)).address();
  };
  UpdateTask task;
  task.count = range.size();
  task.weights = start_of(parameter.own_precise(), parameter.master_is_cut());
  {
    const UsingBlocks reading(Writes::nothing);
    task.gradient = start_of(parameter.gradient.total(), parameter.gradient.cut() != nullptr);
  }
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

RETAPE_INLINE Array commit_states(const ParameterUpdate& update, const Array& old_weights,
                                  Array weights, std::span<Array> states) {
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
    undo(old_weights, weights);
    for (std::size_t k = 0; k < states.size(); ++k) {
      if (slot.states[k].declared.enabled) undo(slot.states[k].array, states[k]);
    }
  }
  for (std::size_t k = 0; k < states.size(); ++k) {
    if (slot.states[k].declared.enabled) slot.states[k].array = std::move(states[k]);
  }
  return weights;
}

RETAPE_INLINE void store_weights(const ParameterUpdate& update, const Array& weights) {
  ParameterState& parameter = *update.parameter;
  parameter.begin_update();
  ++update.slot->steps;
  weights.copy_to(parameter.value());
  if (!parameter.has_master()) return;
  (parameter.master_is_cut() ? parameter.shard()->range.of(weights) : weights)
      .copy_to(parameter.own_precise());
}

}  // namespace retape::detail
