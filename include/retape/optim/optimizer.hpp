// The optimizer: everything about a step except the formula, which is a rule (rule.hpp).
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/optim/gradients.hpp"
#include "retape/optim/rule_kernels.hpp"

namespace retape::optim {

/// The base of every optimizer, which loops, loss scalers and saves take. A step passes over a
/// parameter without a gradient: it does not decay, and its state and its count of steps stay as
/// they are. A parameter that is unfrozen later joins in.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// Updates each parameter that has a gradient, and leaves the gradients as they are. All checks
  /// come before the first change.
  void step();

  /// Returns every parameter to "no gradient", which frees the memory.
  void zero_grad();

  const ParameterList& parameters() const { return parameters_; }
  /// The names of the rules in use, such as "AdamW" or "AdamW and Muon".
  std::string name() const;
  /// The size that the state will have once every parameter that is not frozen has been updated.
  std::size_t state_bytes() const;
  double lr() const { return lr_; }
  void set_lr(double lr);

  /// Makes these parameters learn at `scale` times their usual rate, whatever a schedule makes
  /// that.
  void set_lr_scale(const ParameterList& parameters, double scale);

  /// Gives these parameters a weight decay that overrides their rule's.
  void set_weight_decay(const ParameterList& parameters, double weight_decay);

  /// Gives these parameters another rule, or other options. Another rule learns at `rule.lr`, and
  /// `set_lr` then changes all rates in proportion; once `set_lr` has changed `lr()`, `rule.lr`
  /// must be `lr()`. Other options for the same rule must repeat its rate, which stays as it is.
  /// After a parameter's first update, its rule's options may change, but not its name or its
  /// states.
  template <Rule R>
  void set_rule(const ParameterList& parameters, const R& rule) {
    assign_rule(parameters, detail::erase_rule(rule));
  }

  /// Whether this parameter's rule has `update_tensor`, so that it cannot work on a range.
  bool needs_whole_tensor(const AnyParameter& parameter) const;

  /// Restricts the update to the elements from `start` up to `end`, in row-major order, and the
  /// state to that size. Those elements get the same bits as in a whole update. Each bound is a
  /// multiple of 16 or the parameter's size. Call it before the parameter's first update.
  void set_range(const AnyParameter& parameter, Index start, Index end);

  /// Returns a copy of a parameter's state. It is undefined before the parameter's first update,
  /// and if the state is turned off.
  template <Floating T, DeviceTag Device = Cpu>
  Tensor<T, Device> state(const AnyParameter& parameter, std::string_view name) const {
    return detail::constant<T, Device>(copy_state(parameter, name, detail::array_type<T, Device>));
  }

 protected:
  Optimizer(ParameterList parameters, const std::shared_ptr<const detail::AnyRule>& rule);
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;

 private:
  friend detail::Resumption;

  void assign_rule(const ParameterList& parameters,
                   const std::shared_ptr<const detail::AnyRule>& rule);
  detail::Array copy_state(const AnyParameter& parameter, std::string_view name,
                           const detail::ArrayType& type) const;
  std::size_t position_of(const AnyParameter& parameter) const;
  std::vector<detail::ParameterUpdate> plan_updates();
  void require_no_partial_step(std::string_view op) const;
  void refuse_parameters_that_would_not_train() const;
  void refuse_gradients_of_one_rank() const;

  std::string_view name_;
  ParameterList parameters_;
  std::vector<detail::OptimizerSlot> slots_;  // one for each parameter
  double initial_lr_;
  double lr_;
  bool partial_step_ = false;  // set while a step changes parameters, and left set if it throws
};

/// An optimizer that follows the rule R: `RuleOptimizer<Lion> optimizer(parameters, {.lr = 1e-4})`.
template <Rule R>
class RuleOptimizer final : public Optimizer {
 public:
  explicit RuleOptimizer(ParameterList parameters, const R& rule = {})
      : Optimizer(std::move(parameters), detail::erase_rule(rule)) {}
};

}  // namespace retape::optim

#ifndef RETAPE_COMPILED
#include "retape/optim/optimizer.ipp"
#endif
