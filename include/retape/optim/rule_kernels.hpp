// Compiles a rule, and connects it to parameters whose types are known only at run time.
//
// A list of parameters has no static type, and may mix devices whose code lies in different files.
// So each rule has one table of kernels for the whole program. A file that uses the rule adds to
// that table, before `main`, the kernels for the backends that it includes. A rule that no file
// uses is never compiled. One that is used is compiled for float and for double, or for just the
// one that its update accepts; 16-bit parameters use the float kernel on their masters.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <new>
#include <span>
#include <utility>

#include "retape/cpu/updates.hpp"
#include "retape/optim/any_rule.hpp"

namespace retape {

namespace detail {

template <optim::Rule R>
inline constinit RuleKernels kernels_of{};

template <optim::Rule R>
struct ErasedRule : AnyRule {
  R options;

  static const R& of(const OptimizerSlot& slot) {
    return static_cast<const ErasedRule&>(*slot.rule).options;
  }
};

template <optim::Rule R>
void declare_states(OptimizerSlot& slot, const Shape& shape) {
  auto states = declared_state(ErasedRule<R>::of(slot), shape);
  for (std::size_t k = 0; k < states.size(); ++k) slot.states[k].declared = std::move(states[k]);
}

/// Returns the rule with the rate and the decay that this parameter has in this step.
template <optim::Rule R>
R configured_rule(const ParameterUpdate& update) {
  R rule = ErasedRule<R>::of(*update.slot);
  rule.lr = static_cast<decltype(R::lr)>(update.lr);
  if constexpr (HasWeightDecay<R>) {
    rule.weight_decay = static_cast<decltype(R::weight_decay)>(update.weight_decay);
  }
  return rule;
}

/// A backend calls this functor for each element of one parameter.
template <optim::Rule R, class C>
struct ElementUpdate {
  static constexpr std::size_t states = state_count<R>;
  R rule;
  PreparedStep<C, R> step;

  template <class... States>
  RETAPE_HOST_DEVICE void operator()(C& weight, const C& gradient, States&... state) const {
    rule.update_element(weight, gradient, state..., step);
  }
};

template <optim::Rule R, class C>
void make_functor(const ParameterUpdate& update, void* functor) {
  using Functor = ElementUpdate<R, C>;
  static_assert(std::is_trivially_copyable_v<Functor> && alignof(Functor) <= functor_alignment,
                "retape: an element-wise rule and the result of its `prepare` must be plain data");
  const R rule = configured_rule<R>(update);
  new (functor) Functor{rule, prepared_step<C>(rule, update.step)};
}

template <optim::Rule R, class C, DeviceTag Device>
void update_elements(std::span<const UpdateTask> tasks, const void* functors) {
  // The CPU's loop needs none of Eigen, so a .cu file can update parameters on the host.
  using Updates = std::conditional_t<std::same_as<Device, Cpu>, cpu::Updates, Backend<Device>>;
  Updates::template update<C>(R::name, tasks, static_cast<const ElementUpdate<R, C>*>(functors));
}

/// The rule works on handles, so nothing changes until it has returned.
template <optim::Rule R, class C, DeviceTag Device>
Array update_tensor(const ParameterUpdate& update, const Array& old_weights,
                    const Array& whole_gradient) {
  Array weights = old_weights;
  std::array<Array, state_count<R>> states;
  [&]<std::size_t... k>(std::index_sequence<k...>) {
    const NoGrad no_grad;
    const R rule = configured_rule<R>(update);
    const auto step = prepared_step<C>(rule, update.step);
    const auto gradient = constant<C, Device>(whole_gradient);
    auto weight = constant<C, Device>(std::move(weights));
    [[maybe_unused]] std::array<Tensor<C, Device>, sizeof...(k)> state{
        constant<C, Device>(update.slot->states[k].array)...};
    rule.update_tensor(weight, gradient, state[k]..., step);
    weights = Access::variable(weight).array;
    states = {Access::variable(state[k]).array...};
  }(std::make_index_sequence<state_count<R>>());
  return commit_states(update, old_weights, std::move(weights), states);
}

template <optim::Rule R, class C, DeviceTag Device>
void add_kernel() {
  using X = std::conditional_t<ElementRule<R>, C, Tensor<C, Device>>;
  if constexpr (Accepts<R, C, X>) {
    static_assert(!UpdatesCopy<R, C, X>,
                  "retape: a rule must take the weight and each state as `T&`, to change them");
    RuleKernel& kernel =
        kernels_of<R>[(std::same_as<Device, Cpu> ? 0 : 2) + (std::same_as<C, float> ? 0 : 1)];
    kernel.element = element_name<C>();
    kernel.device = Device::name;
    if constexpr (ElementRule<R>) {
      kernel.functor_bytes = sizeof(ElementUpdate<R, C>);
      kernel.make_functor = &make_functor<R, C>;
      kernel.update_elements = &update_elements<R, C, Device>;
    } else {
      kernel.update_tensor = &update_tensor<R, C, Device>;
    }
  }
}

/// With RETAPE_COMPILED, the library holds this function for the built-in rules on the CPU.
template <optim::Rule R, DeviceTag Device>
bool add_kernels() {
  add_kernel<R, float, Device>();
  add_kernel<R, double, Device>();
  return true;
}

template <optim::Rule R, DeviceTag Device>
inline const bool kernels_added = add_kernels<R, Device>();

}  // namespace detail

namespace optim {

/// Compiles a rule for a device in this file, for an optimizer that is made in a file without that
/// device's backend. It is enough that the call is compiled; it does nothing when it runs.
template <Rule R, DeviceTag Device>
void compile_rule() {
  detail::check_rule<R>();
  static_cast<void>(&detail::kernels_added<R, Device>);
}

}  // namespace optim

namespace detail {

/// This function differs between files only in the kernels that it causes to be compiled, so the
/// linker may keep any copy.
template <optim::Rule R, DeviceTag Device>
void compile_rule_if_possible() {
  if constexpr (backend_included<Device> || (ElementRule<R> && std::same_as<Device, Cpu>)) {
    optim::compile_rule<R, Device>();
  }
}

template <optim::Rule R>
std::shared_ptr<const AnyRule> erase_rule(const R& rule) {
  check_rule<R>();
  compile_rule_if_possible<R, Cpu>();
  compile_rule_if_possible<R, Cuda>();
  std::optional<double> weight_decay;
  if constexpr (HasWeightDecay<R>) weight_decay = rule.weight_decay;
  const AnyRule erased{R::name,         rule.lr,        weight_decay,
                       !ElementRule<R>, state_count<R>, &declare_states<R>,
                       &kernels_of<R>};
  return std::make_shared<ErasedRule<R>>(ErasedRule<R>{erased, rule});
}

}  // namespace detail
}  // namespace retape
