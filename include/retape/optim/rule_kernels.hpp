// Compiles a rule, and connects it to parameters whose types are known only at run time.
//
// A list of parameters has no static type, and may mix devices whose code lies in different files.
// So each rule has one table of kernels for the whole program. A file that uses the rule adds to
// that table, before `main`, the kernels for the backends that it includes. A rule that no file
// uses is never compiled. One that is used is compiled for float and for double, or for just the
// one that its update accepts; 16-bit parameters use the float kernel on their masters.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "retape/cpu/updates.hpp"
#include "retape/optim/any_rule.hpp"

namespace retape {

namespace detail {

template <optim::Rule R>
std::vector<RuleKernel>& kernels_of() {
  static auto* const kernels = new std::vector<RuleKernel>;  // it outlives static optimizers
  return *kernels;
}

/// Returns the rule with the rate and the decay that this parameter has in this step.
template <optim::Rule R>
R configured_rule(const ParameterUpdate& update) {
  R rule = *static_cast<const R*>(update.slot->rule->options.get());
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

template <optim::Rule R, class C, DeviceTag Device>
PendingUpdate prepare_elements(std::span<const ParameterUpdate> updates) {
  using Functor = ElementUpdate<R, C>;
  static_assert(std::is_trivially_copyable_v<Functor>,
                "retape: the result of `prepare` must be trivially copyable");
  // The CPU's loop needs none of Eigen, so a .cu file can update parameters on the host.
  using Updates = std::conditional_t<std::same_as<Device, Cpu>, cpu::Updates, Backend<Device>>;
  std::vector<Functor> functors;
  for (const ParameterUpdate& update : updates) {
    const R rule = configured_rule<R>(update);
    functors.push_back({rule, prepared_step<C>(rule, update.step)});
  }
  return [updates, functors = std::move(functors), tasks = element_tasks(updates)] {
    for (const ParameterUpdate& update : updates) ++update.slot->steps;
    Updates::template update<C>(R::name, std::span(tasks), functors.data());
  };
}

template <optim::Rule R, class C, DeviceTag Device, std::size_t... k>
void call_update_tensor(const ParameterUpdate& update, std::span<Array> arrays,
                        std::index_sequence<k...> /*states*/) {
  std::array<Tensor<C, Device>, sizeof...(k) + 2> tensors;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    tensors[i] = constant<C, Device>(std::move(arrays[i]));
  }
  const R rule = configured_rule<R>(update);
  const auto step = prepared_step<C>(rule, update.step);
  rule.update_tensor(tensors[0], std::as_const(tensors[1]), tensors[k + 2]..., step);
  for (std::size_t i = 0; i < tensors.size(); ++i) arrays[i] = Access::variable(tensors[i]).array;
}

template <optim::Rule R, class C, DeviceTag Device>
PendingUpdate prepare_tensors(std::span<const ParameterUpdate> updates) {
  return prepare_tensor_updates(updates, [](const ParameterUpdate& one, std::span<Array> arrays) {
    call_update_tensor<R, C, Device>(one, arrays, std::make_index_sequence<state_count<R>>());
  });
}

template <optim::Rule R, class C, DeviceTag Device>
void add_kernel() {
  using X = std::conditional_t<ElementRule<R>, C, Tensor<C, Device>>;
  if constexpr (Accepts<R, C, X>) {
    static_assert(!UpdatesCopy<R, C, X>,
                  "retape: a rule must take the weight and each state as `T&`, to change them");
    RuleKernel kernel{element_name<C>(), Device::name, nullptr};
    if constexpr (ElementRule<R>) {
      kernel.prepare = &prepare_elements<R, C, Device>;
    } else {
      kernel.prepare = &prepare_tensors<R, C, Device>;
    }
    kernels_of<R>().push_back(kernel);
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
AnyRule erase_rule(const R& rule) {
  check_rule<R>();
  compile_rule_if_possible<R, Cpu>();
  compile_rule_if_possible<R, Cuda>();
  std::optional<double> weight_decay;
  if constexpr (HasWeightDecay<R>) weight_decay = rule.weight_decay;
  const auto state = [](const void* options, const Shape& shape) {
    const auto states = declared_state(*static_cast<const R*>(options), shape);
    return std::vector<optim::State>(states.begin(), states.end());
  };
  return {std::make_shared<const R>(rule),
          R::name,
          rule.lr,
          weight_decay,
          !ElementRule<R>,
          state,
          &kernels_of<R>()};
}

}  // namespace detail
}  // namespace retape
