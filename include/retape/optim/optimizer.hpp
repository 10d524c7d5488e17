#pragma once

#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "retape/optim/gradients.hpp"
#include "retape/tensor/stale_list.hpp"

namespace retape::optim {

/// What AdamW and SGD share. A parameter without a gradient is passed over entirely: it does not
/// decay, and its moments and its count of steps stay. One that is unfrozen later joins in.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// Updates each parameter that has a gradient, and leaves the gradients as they are.
  void step() {
    const detail::Traced event(name_, "optimizer");
    refuse_parameters_that_would_not_train();
    refuse_gradients_of_one_rank();
    detail::KernelBatches<detail::UpdateKernels, detail::UpdateTask> tasks;
    for (std::size_t k = 0; k < slots_.size(); ++k) {
      if (!parameters_[k].has_grad()) continue;
      detail::ParameterState& state = detail::state_of(parameters_[k]);
      tasks.add(state.kernels, prepare(state, slots_[k]));
    }
    for (const auto& [kernels, batch] : tasks) update(*kernels, batch);
  }

  /// Back to "no gradient", which frees the memory.
  void zero_grad() {
    for (const AnyParameter& parameter : parameters_) parameter.zero_grad();
  }

  const ParameterList& parameters() const { return parameters_; }
  double lr() const { return lr_; }
  void set_lr(double lr) { lr_ = checked(lr, "lr"); }

  /// These parameters learn at `scale` times the optimizer's rate, whatever a schedule makes that.
  void set_lr_scale(const ParameterList& parameters, double scale) {
    for (const AnyParameter& parameter : parameters) {
      slot_of(parameter).lr_scale = checked(scale, "lr_scale");
    }
  }

  /// For these parameters, in place of the options' value.
  void set_weight_decay(const ParameterList& parameters, double weight_decay) {
    for (const AnyParameter& parameter : parameters) {
      slot_of(parameter).weight_decay = checked(weight_decay, "weight_decay");
    }
  }

 private:
  friend class AdamW;
  friend class SGD;
  friend detail::Resumption;

  Optimizer(std::string_view name, ParameterList parameters, double lr, double weight_decay,
            int moments)
      : name_(name),
        parameters_(std::move(parameters)),
        slots_(parameters_.size(), {.weight_decay = checked(weight_decay, "weight_decay")}),
        lr_(checked(lr, "lr")),
        moments_(moments) {
    require(!parameters_.empty(), name_, "the list of parameters is empty");
    for (const AnyParameter& parameter : parameters_) {
      detail::ParameterState& state = detail::state_of(parameter);
      state.unlisted = false;
      state.optimized = true;
      if (state.trainable) state.keep_master();
    }
  }
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;

  double checked(double value, std::string_view what) const {
    require(value >= 0 && std::isfinite(value), name_, what,
            " must be finite and not negative, but it is ", value);
    return value;
  }

  struct Slot {
    double lr_scale = 1;
    double weight_decay = 0;
    Index steps = 0;
    std::array<detail::Array, 2> moments{};
  };

  virtual void update(const detail::UpdateKernels& kernels,
                      std::span<const detail::UpdateTask> tasks) const = 0;

  Slot& slot_of(const AnyParameter& parameter) {
    const auto found = std::ranges::find(parameters_, parameter);
    if (found == parameters_.end()) {
      detail::fail(name_, detail::state_of(parameter).description(),
                   " is not one of its parameters");
    }
    return slots_[found - parameters_.begin()];
  }

  detail::UpdateTask prepare(detail::ParameterState& state, Slot& slot) const {
    for (detail::Array& moment : std::span(slot.moments).first(moments_)) {
      if (moment.defined()) continue;
      moment =
          detail::Array::zeros(state.gradient.type(), state.shape, detail::MemoryKind::optimizer);
    }
    state.keep_master();
    state.begin_update();
    return {.count = state.shape.numel(),
            .weights = state.precise().address(),
            .rounded = state.value().address(),
            .gradient = state.gradient.total().address(),
            .first_moment = slot.moments[0].address(),
            .second_moment = slot.moments[1].address(),
            .lr = lr_ * slot.lr_scale,
            .weight_decay = slot.weight_decay,
            .step = ++slot.steps};
  }

  void refuse_parameters_that_would_not_train() const {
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
        detail::fail(
            name_, "the gradient of ", state.description(),
            " may come from the bad index that a GPU has since reported; call zero_grad()");
      }
      const auto peer = state.unlisted_peer.lock();
      if (peer && peer->unlisted && peer->trainable) peer->refuse_as_unlisted(name_);
    }
  }

  void refuse_gradients_of_one_rank() const {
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

  std::string_view name_;
  ParameterList parameters_;
  std::vector<Slot> slots_;
  double lr_;
  int moments_;
};

}  // namespace retape::optim
