#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <string>

#include "retape/optim/optimizer.hpp"
#include "retape/tensor/stale_list.hpp"

namespace retape {

namespace detail {

/// Both backends work in packs of up to this many elements. A range of whole packs keeps each
/// element on the instructions that it has in a whole update, and keeps a GPU's loads aligned.
inline constexpr Index range_alignment = 16;

/// The updates that one kernel runs together, in one launch on a GPU.
struct UpdateBatch {
  const AnyRule* rule;
  const RuleKernel* kernel;
  std::vector<ParameterUpdate> updates{};
  PendingUpdate run{};
};

RETAPE_INLINE double checked_setting(double value, std::string_view rule, std::string_view what) {
  require(value >= 0 && std::isfinite(value), rule, what,
          " must be finite and not negative, but it is ", value);
  return value;
}

RETAPE_INLINE std::shared_ptr<const AnyRule> checked_rule(AnyRule rule) {
  checked_setting(rule.lr, rule.name, "lr");
  checked_setting(rule.weight_decay.value_or(0), rule.name, "weight_decay");
  return std::make_shared<const AnyRule>(std::move(rule));
}

/// Asks the rule which states this parameter needs. The rule may refuse its options or the shape.
RETAPE_INLINE std::vector<OptimizerSlot::State> checked_states(const AnyRule& rule,
                                                               const ParameterState& parameter) {
  std::vector<optim::State> declared = rule.state(rule.options.get(), parameter.shape);
  std::vector<OptimizerSlot::State> states(declared.size());
  for (std::size_t k = 0; k < declared.size(); ++k) {
    const optim::State& state = states[k].declared = std::move(declared[k]);
    bool is_new = !state.name.empty();
    for (std::size_t j = 0; j < k; ++j) is_new &= states[j].declared.name != state.name;
    require(is_new, rule.name, "each state needs a name of its own, but one is '", state.name, "'");
    if (!state.shape) continue;
    check_sizes(*state.shape, rule.name);
    require(rule.needs_whole_tensors || *state.shape == parameter.shape, rule.name, "the state '",
            state.name, "' has shape ", *state.shape, " and its parameter ", parameter.shape,
            "; only a rule with update_tensor can have a state of another shape");
  }
  return states;
}

RETAPE_INLINE const RuleKernel& kernel_for(const AnyRule& rule, const ParameterState& parameter) {
  const ArrayType& type = parameter.gradient.type();
  for (const RuleKernel& kernel : *rule.kernels) {
    if (kernel.element == type.element && kernel.device == type.device) return kernel;
  }
  fail(rule.name, parameter.description(), " needs an update for ", type,
       ", which this program lacks. The rule's update must accept that type. If the optimizer is "
       "made in a file without that device's backend, call optim::compile_rule<Rule, Device>() in "
       "a file that has it");
}

}  // namespace detail

namespace optim {

RETAPE_INLINE Optimizer::Optimizer(ParameterList parameters, detail::AnyRule rule)
    : name_(rule.name),
      parameters_(std::move(parameters)),
      slots_(parameters_.size()),
      initial_lr_(rule.lr),
      lr_(rule.lr) {
  const auto shared_rule = detail::checked_rule(std::move(rule));
  require(!parameters_.empty(), name_, "the list of parameters is empty");
  for (std::size_t k = 0; k < slots_.size(); ++k) {
    slots_[k].rule = shared_rule;
    slots_[k].states = detail::checked_states(*shared_rule, detail::state_of(parameters_[k]));
  }
  for (const AnyParameter& parameter : parameters_) {
    detail::ParameterState& state = detail::state_of(parameter);
    state.unlisted = false;
    state.optimized = true;
    if (state.trainable) state.keep_master();
  }
}

RETAPE_INLINE void Optimizer::step() {
  const detail::TracedOp event(name_, "optimizer");
  require_no_partial_step(name_);
  refuse_parameters_that_would_not_train();
  refuse_gradients_of_one_rank();
  // Temporaries count as the optimizer's memory, so that no budget can refuse half of a step.
  const detail::ScopedValue temporaries(detail::temporary_kind, detail::MemoryKind::optimizer);

  std::vector<detail::UpdateBatch> batches;
  for (std::size_t k = 0; k < slots_.size(); ++k) {
    if (!parameters_[k].has_grad()) continue;
    detail::ParameterState& parameter = detail::state_of(parameters_[k]);
    detail::OptimizerSlot& slot = slots_[k];
    const detail::RuleKernel* kernel = &detail::kernel_for(*slot.rule, parameter);
    detail::UpdateBatch* batch = nullptr;
    for (detail::UpdateBatch& known : batches) {
      if (known.rule == slot.rule.get() && known.kernel == kernel) batch = &known;
    }
    if (batch == nullptr)
      batch = &batches.emplace_back(detail::UpdateBatch{slot.rule.get(), kernel});
    detail::allocate_state(slot, parameter);
    parameter.keep_master();
    batch->updates.push_back({&parameter, &slot, lr_ * slot.rule_lr_scale * slot.lr_scale,
                              slot.weight_decay.value_or(slot.rule->weight_decay.value_or(0)),
                              Step{slot.steps + 1}});
  }
  for (detail::UpdateBatch& batch : batches) batch.run = batch.kernel->prepare(batch.updates);

  const Index steps_before = total_steps();
  try {
    // Rules that are written with ops can still throw, so they go first.
    for (const bool whole_tensors : {true, false}) {
      for (const detail::UpdateBatch& batch : batches) {
        if (batch.rule->needs_whole_tensors == whole_tensors) batch.run();
      }
    }
  } catch (...) {
    partial_step_ = total_steps() != steps_before;
    throw;
  }
}

RETAPE_INLINE void Optimizer::zero_grad() {
  for (const AnyParameter& parameter : parameters_) parameter.zero_grad();
}

RETAPE_INLINE void Optimizer::set_lr(double lr) { lr_ = detail::checked_setting(lr, name_, "lr"); }

RETAPE_INLINE void Optimizer::set_lr_scale(const ParameterList& parameters, double scale) {
  for (const AnyParameter& parameter : parameters) {
    slots_[position_of(parameter)].lr_scale = detail::checked_setting(scale, name_, "lr_scale");
  }
}

RETAPE_INLINE void Optimizer::set_weight_decay(const ParameterList& parameters,
                                               double weight_decay) {
  for (const AnyParameter& parameter : parameters) {
    detail::OptimizerSlot& slot = slots_[position_of(parameter)];
    require(slot.rule->weight_decay.has_value(), slot.rule->name,
            "set_weight_decay needs a rule with a member named weight_decay");
    slot.weight_decay = detail::checked_setting(weight_decay, name_, "weight_decay");
  }
}

RETAPE_INLINE void Optimizer::assign_rule(const ParameterList& parameters, detail::AnyRule rule) {
  const auto next = detail::checked_rule(std::move(rule));
  require(initial_lr_ > 0 || next->lr == 0, "set_rule", "the rate of ", next->name,
          " is kept in proportion to the optimizer's, so make the optimizer with an lr above 0");
  std::vector<detail::OptimizerSlot> slots = slots_;  // a refusal must change nothing
  for (const AnyParameter& parameter : parameters) {
    const detail::ParameterState& state = detail::state_of(parameter);
    detail::OptimizerSlot& slot = slots[position_of(parameter)];
    require(!slot.range || !next->needs_whole_tensors, "set_rule", next->name,
            " needs whole tensors, but ", state.description(), " is restricted to a range");
    require(slot.weight_decay.value_or(0) == 0 || next->weight_decay.has_value(), "set_rule",
            next->name, " has no member named weight_decay, but one was set for ",
            state.description());
    std::vector<detail::OptimizerSlot::State> states = detail::checked_states(*next, state);
    if (slot.steps == 0) {
      slot.states = std::move(states);
    } else {
      const auto is_same = [&](const auto& a, const auto& b) {
        return a.declared.name == b.declared.name && a.declared.enabled == b.declared.enabled &&
               slot.shape_of(a, state.shape) == slot.shape_of(b, state.shape);
      };
      require(next->name == slot.rule->name && std::ranges::equal(states, slot.states, is_same),
              "set_rule", state.description(), " already has the state of ", slot.rule->name,
              ", which this ", next->name,
              " cannot take over; set the rule before the first step, or make a new optimizer");
    }
    slot.rule = next;
    slot.rule_lr_scale = initial_lr_ > 0 ? next->lr / initial_lr_ : 1;
  }
  slots_ = std::move(slots);
}

RETAPE_INLINE bool Optimizer::needs_whole_tensor(const AnyParameter& parameter) const {
  return slots_[position_of(parameter)].rule->needs_whole_tensors;
}

RETAPE_INLINE void Optimizer::set_range(const AnyParameter& parameter, Index start, Index end) {
  detail::OptimizerSlot& slot = slots_[position_of(parameter)];
  const std::string description = detail::state_of(parameter).description();
  const Index size = parameter.numel();
  const auto is_bound = [&](Index at) { return at % detail::range_alignment == 0 || at == size; };
  require(!slot.rule->needs_whole_tensors, "set_range", slot.rule->name,
          " needs whole tensors, so it cannot update a range of ", description);
  require(start >= 0 && start <= end && end <= size && is_bound(start) && is_bound(end),
          "set_range", "[", start, ", ", end, ") is not a range of the ", size, " elements of ",
          description, " whose bounds are multiples of ", detail::range_alignment, " or that size");
  require(slot.steps == 0, "set_range", description,
          " already has state; set its range before the first step");
  slot.range = detail::ElementRange{start, end};
  for (detail::OptimizerSlot::State& state : slot.states) state.array = {};
}

RETAPE_INLINE detail::Array Optimizer::copy_state(const AnyParameter& parameter,
                                                  std::string_view name,
                                                  const detail::ArrayType& type) const {
  const detail::OptimizerSlot& slot = slots_[position_of(parameter)];
  const detail::ArrayType& kept = detail::state_of(parameter).gradient.type();
  require(kept == type, slot.rule->name, "the state '", name, "' is ", kept, ", not ", type);
  for (const auto& [declared, array] : slot.states) {
    if (declared.name != name) continue;
    return slot.steps > 0 && declared.enabled ? array.copied(type) : detail::Array{};
  }
  detail::fail(slot.rule->name, "it has no state named '", name, "'");
}

RETAPE_INLINE std::size_t Optimizer::position_of(const AnyParameter& parameter) const {
  const auto found = std::ranges::find(parameters_, parameter);
  if (found == parameters_.end()) {
    detail::fail(name_, detail::state_of(parameter).description(), " is not one of its parameters");
  }
  return static_cast<std::size_t>(found - parameters_.begin());
}

RETAPE_INLINE Index Optimizer::total_steps() const {
  std::uint64_t total = 0;  // it may wrap, since only changes matter
  for (const detail::OptimizerSlot& slot : slots_) total += static_cast<std::uint64_t>(slot.steps);
  return static_cast<Index>(total);
}

RETAPE_INLINE void Optimizer::require_no_partial_step(std::string_view op) const {
  require(!partial_step_, op,
          "an earlier step() threw after it had updated some parameters and not the others; "
          "restore a save, or make a new optimizer");
}

RETAPE_INLINE void Optimizer::refuse_parameters_that_would_not_train() const {
  detail::require_current_for_training(parameters_, name_, &detail::ParameterState::optimized);
  for (const AnyParameter& parameter : parameters_) {
    const detail::ParameterState& state = detail::state_of(parameter);
    state.require_complete_gradient(name_);
    if (state.trainable && state.gradient.lost_terms()) {
      detail::fail(name_, state.description(),
                   " lost its gradient when it was frozen; step before freezing it, or call "
                   "zero_grad() after");
    }
    if (state.gradient.predates_late_error()) {
      detail::fail(name_, "the gradient of ", state.description(),
                   " may come from the bad index that a GPU has since reported; call zero_grad()");
    }
    const auto peer = state.unlisted_peer.lock();
    if (peer && peer->unlisted && peer->trainable) peer->refuse_as_unlisted(name_);
  }
}

RETAPE_INLINE void Optimizer::refuse_gradients_of_one_rank() const {
  using Share = detail::GradientSum::Share;
  for (const AnyParameter& parameter : parameters_) {
    const detail::ParameterState& state = detail::state_of(parameter);
    if (!parameter.has_grad() || state.gradient.share() == Share::whole) continue;
    detail::fail(name_, "the gradient of ", state.description(),
                 " was not reduced over the ranks; ",
                 state.replicated ? "end the step with its DataParallel's backward()"
                                  : "give it to the DataParallel, or freeze it");
  }
}

}  // namespace optim
}  // namespace retape
