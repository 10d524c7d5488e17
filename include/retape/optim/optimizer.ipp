#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "retape/autograd/tape/record.hpp"
#include "retape/optim/optimizer.hpp"
#include "retape/optim/step_runner.hpp"
#include "retape/tensor/stale_list.hpp"

namespace retape {

namespace detail {

RETAPE_INLINE double checked_setting(double value, std::string_view rule, std::string_view what) {
  require(value >= 0 && std::isfinite(value), rule, what,
          " must be finite and not negative, but it is ", value);
  return value;
}

/// Returns a slot with the rule's states for this parameter. The rule may refuse its options or the
/// parameter's shape.
RETAPE_INLINE OptimizerSlot new_slot(const std::shared_ptr<const AnyRule>& shared_rule,
                                     const ParameterState& parameter) {
  const AnyRule& rule = *shared_rule;
  checked_setting(rule.lr, rule.name, "lr");
  checked_setting(rule.weight_decay.value_or(0), rule.name, "weight_decay");
  OptimizerSlot slot;
  slot.rule = shared_rule;
  slot.states = std::vector<OptimizerSlot::State>(rule.state_count);
  rule.declare_states(slot, parameter.shape);
  for (std::size_t k = 0; k < rule.state_count; ++k) {
    const optim::State& state = slot.states[k].declared;
    bool is_new = !state.name.empty();
    for (std::size_t j = 0; j < k; ++j) is_new &= slot.states[j].declared.name != state.name;
    require(is_new, rule.name, "each state needs a name of its own, but one is '", state.name, "'");
    if (!state.shape) continue;
    check_sizes(*state.shape, rule.name);
    require(rule.needs_whole_tensors || *state.shape == parameter.shape, rule.name, "the state '",
            state.name, "' has shape ", *state.shape, " and its parameter ", parameter.shape,
            "; only a rule with update_tensor can have a state of another shape");
  }
  return slot;
}

/// Says why the rule of `next` cannot take over the state of `slot`, or returns "" if it can.
RETAPE_INLINE std::string state_conflict(const OptimizerSlot& slot, const OptimizerSlot& next) {
  if (slot.rule->name != next.rule->name) return join(next.rule->name, " cannot take that over");
  if (slot.shard && slot.rule->needs_whole_tensors != next.rule->needs_whole_tensors) {
    return "it is sharded for another kind of update";
  }
  if (slot.states.size() != next.states.size()) return "the new rule has another number of states";
  for (std::size_t k = 0; k < slot.states.size(); ++k) {
    const optim::State& old = slot.states[k].declared;
    const optim::State& wanted = next.states[k].declared;
    if (old.name != wanted.name || old.shape != wanted.shape) {
      return join("the new options change the name or the shape of '", old.name, "'");
    }
    if (old.enabled != wanted.enabled) {
      return join("the new options turn '", old.name, wanted.enabled ? "' on" : "' off");
    }
  }
  return "";
}

/// Returns the slot's `rule_lr_scale` under `rule`, in an optimizer that was made with `initial_lr`
/// and is now at `lr`. It throws wherever `rule.lr` could mean two things: an `lr` that was left
/// out looks like any other, and a schedule gives the optimizer two rates to compare it with.
RETAPE_INLINE double rule_lr_scale(const OptimizerSlot& slot, const AnyRule& rule,
                                   double initial_lr, double lr) {
  // A rule's `lr` may be a float.
  const auto says = [&](double rate) {
    return static_cast<float>(rule.lr) == static_cast<float>(rate);
  };
  if (slot.rule->name == rule.name) {
    const double scale = slot.rule_lr_scale;
    require(says(lr * scale) || says(initial_lr * scale), "set_rule", "new options for ", rule.name,
            " must keep its rate of ", lr * scale, ", but their lr is ", rule.lr,
            "; repeat the rate in them, and change it with set_lr or set_lr_scale");
    return scale;
  }
  if (rule.lr == lr) return 1;
  require(initial_lr > 0, "set_rule", "the rate of ", rule.name,
          " is kept in proportion to the optimizer's, so make the optimizer with an lr above 0");
  if (lr == initial_lr) return rule.lr / lr;
  require(says(lr), "set_rule", "the optimizer's rate has changed from ", initial_lr, " to ", lr,
          ", so the lr of ", rule.lr, " for ", rule.name,
          " could be relative to either; call set_rule before set_lr and restore, or give it "
          ".lr = optimizer.lr() and use set_lr_scale");
  return 1;
}

inline std::size_t state_bytes_of(const OptimizerSlot& slot, const ParameterState& parameter) {
  std::size_t bytes = 0;
  for (const OptimizerSlot::State& state : slot.states) {
    if (!state.declared.enabled) continue;
    bytes += static_cast<std::size_t>(slot.shape_of(state, parameter.shape).numel()) *
             parameter.gradient.type().element_bytes;
  }
  return bytes;
}

/// Tells the parameter what its updates will take, so that a MemoryLimit can plan before the first.
inline void announce_state(const OptimizerSlot& slot, ParameterState& parameter) {
  parameter.state_bytes = state_bytes_of(slot, parameter);
  parameter.is_updated_whole = slot.rule->needs_whole_tensors;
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

RETAPE_INLINE Optimizer::Optimizer(ParameterList parameters,
                                   const std::shared_ptr<const detail::AnyRule>& rule)
    : name_(rule->name),
      parameters_(std::move(parameters)),
      slots_(parameters_.size()),
      initial_lr_(rule->lr),
      lr_(rule->lr) {
  require(!parameters_.empty(), name_, "the list of parameters is empty");
  for (std::size_t k = 0; k < slots_.size(); ++k) {
    slots_[k] = detail::new_slot(rule, detail::state_of(parameters_[k]));
  }
  for (std::size_t k = 0; k < slots_.size(); ++k) {
    detail::ParameterState& state = detail::state_of(parameters_[k]);
    detail::announce_state(slots_[k], state);
    state.unlisted = false;
    state.optimized = true;
    if (state.trainable) state.keep_master_later();
  }
}

RETAPE_INLINE std::vector<detail::ParameterUpdate> Optimizer::plan_updates() {
  std::vector<detail::ParameterUpdate> updates;
  for (std::size_t k = 0; k < slots_.size(); ++k) {
    if (!parameters_[k].has_grad()) continue;
    detail::ParameterState& parameter = detail::state_of(parameters_[k]);
    detail::OptimizerSlot& slot = slots_[k];
    if (slot.range && parameter.active_shard() != nullptr) {
      detail::fail(name_, parameter.description(),
                   " is sharded by its DataParallel, so it cannot also have set_range");
    }
    parameter.keep_master_later();
    updates.push_back({&parameter, &slot, &detail::kernel_for(*slot.rule, parameter),
                       lr_ * slot.rule_lr_scale * slot.lr_scale,
                       slot.weight_decay.value_or(slot.rule->weight_decay.value_or(0)),
                       Step{slot.steps + 1}});
  }
  return updates;
}

RETAPE_INLINE void Optimizer::step() {
  const detail::TracedOp event(name_, "optimizer");
  // Temporaries count as the optimizer's memory, so that no budget can refuse half of a step.
  const detail::ScopedValue temporaries(detail::temporary_kind, detail::MemoryKind::optimizer);
  std::vector<detail::Ranks*> sharing;
  for (const AnyParameter& parameter : parameters_) {
    const detail::Shard* const shard = detail::state_of(parameter).active_shard();
    if (shard != nullptr && std::ranges::count(sharing, shard->ranks.get()) == 0)
      sharing.push_back(shard->ranks.get());
  }

  std::optional<detail::StepRunner> runner;
  const auto check_and_plan = [&] {
    detail::refuse_inside_hook("step");
    require_no_partial_step(name_);
    refuse_parameters_that_would_not_train();
    refuse_gradients_of_one_rank();
    detail::begin_training();
    runner.emplace(plan_updates(), partial_step_);
  };
  sharing.empty() ? check_and_plan() : sharing.front()->sharing_failure(check_and_plan);
  for (detail::Ranks* ranks : sharing)
    ranks->agree("the step of a sharded optimizer", runner->description_for(*ranks));
  runner->run();
}

RETAPE_INLINE void Optimizer::zero_grad() {
  for (const AnyParameter& parameter : parameters_) parameter.zero_grad();
}

RETAPE_INLINE std::string Optimizer::name() const {
  std::vector<std::string_view> names;
  std::string text;
  for (const detail::OptimizerSlot& slot : slots_) {
    if (std::ranges::count(names, slot.rule->name) > 0) continue;
    text += detail::join(names.empty() ? "" : " and ", slot.rule->name);
    names.push_back(slot.rule->name);
  }
  return text;
}

RETAPE_INLINE std::size_t Optimizer::state_bytes() const {
  std::size_t bytes = 0;
  for (std::size_t k = 0; k < slots_.size(); ++k) {
    const detail::ParameterState& parameter = detail::state_of(parameters_[k]);
    if (parameter.trainable) bytes += detail::state_bytes_of(slots_[k], parameter);
  }
  return bytes;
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

RETAPE_INLINE void Optimizer::assign_rule(const ParameterList& parameters,
                                          const std::shared_ptr<const detail::AnyRule>& rule) {
  require(!parameters.empty(), "set_rule", "the list of parameters for ", rule->name, " is empty");
  std::vector<detail::OptimizerSlot> fresh(parameters.size());
  for (std::size_t k = 0; k < parameters.size(); ++k) {
    const detail::ParameterState& state = detail::state_of(parameters[k]);
    const detail::OptimizerSlot& slot = slots_[position_of(parameters[k])];
    fresh[k] = detail::new_slot(rule, state);
    require(!slot.range || !rule->needs_whole_tensors, "set_rule", rule->name,
            " needs whole tensors, but ", state.description(), " is restricted to a range");
    require(slot.weight_decay.value_or(0) == 0 || rule->weight_decay.has_value(), "set_rule",
            rule->name, " has no member named weight_decay, but one was set for ",
            state.description());
    const std::string conflict = slot.steps > 0 ? detail::state_conflict(slot, fresh[k]) : "";
    require(conflict.empty(), "set_rule", state.description(), " already has the state of ",
            slot.rule->name, ", and ", conflict,
            "; set the rule before the first step, or make a new optimizer");
    fresh[k].rule_lr_scale = detail::rule_lr_scale(slot, *rule, initial_lr_, lr_);
  }
  for (std::size_t k = 0; k < parameters.size(); ++k) {
    detail::OptimizerSlot& slot = slots_[position_of(parameters[k])];
    if (slot.steps == 0) {
      slot.states = std::move(fresh[k].states);
      slot.forget_sharding();
    }
    slot.rule = rule;
    detail::announce_state(slot, detail::state_of(parameters[k]));
    slot.rule_lr_scale = fresh[k].rule_lr_scale;
  }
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
  for (const detail::OptimizerSlot::State& state : slot.states) {
    if (state.declared.name != name) continue;
    return slot.steps > 0 && state.declared.enabled ? slot.whole(state).copied(type)
                                                    : detail::Array{};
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
