// What an optimizer's rule must provide, and the compile-time checks of a user's rule.
// docs/optimizers.md has examples.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "retape/core/optional_members.hpp"
#include "retape/core/updates.hpp"
#include "retape/tensor/tensor.hpp"

namespace retape {

namespace optim {

/// Declares a tensor that a rule keeps for each parameter, in the parameter's wide type.
struct State {
  std::string name;
  /// The default is the parameter's shape. Only a rule with `update_tensor` can choose another.
  std::optional<Shape> shape{};
  double initial = 0;
  /// A state that is turned off takes no memory and is not saved. `update_element` then gets zeros
  /// for it, and `update_tensor` an undefined tensor.
  bool enabled = true;
};

/// Says which of a parameter's updates this is. Steps without a gradient do not count.
struct Step {
  Index number = 1;  ///< from 1
};

/// A rule is a struct of options with a way to update one parameter. Its members are:
///
///   name            a static constant, for messages and saves
///   lr              the learning rate
///   weight_decay    optional
///   state           optional: `state()` or `state(shape)` returns a std::array of State
///   prepare         optional: `prepare<T>(step)` returns the update's last argument
///   update_element  `(T& weight, T gradient, T& state..., Step)`, for one element; or else
///   update_tensor   the same with tensors, for a rule that needs a parameter whole
///
/// The optimizer calls a copy of the rule, whose `lr` and `weight_decay` it has set for the
/// parameter and the step, so a `mutable` member remembers nothing. Each optional function changes
/// the arguments of the update, so a rule that misspells one does not compile.
template <class R>
concept Rule = std::copy_constructible<R> &&            // a rule must be copyable
               std::floating_point<decltype(R::lr)> &&  // a rule needs a member `double lr`
               std::convertible_to<decltype(R::name), std::string_view>;  // and a static `name`

}  // namespace optim

namespace detail {

template <optim::Rule R>
auto declared_state(const R& rule, [[maybe_unused]] const Shape& shape) {
  if constexpr (requires { rule.state(shape); }) {
    return rule.state(shape);
  } else if constexpr (requires { rule.state(); }) {
    return rule.state();
  } else {
    return std::array<optim::State, 0>{};
  }
}

/// Returns the last argument of the rule's update, for arithmetic in C.
template <class C, optim::Rule R>
auto prepared_step([[maybe_unused]] const R& rule, optim::Step step) {
  if constexpr (requires { rule.template prepare<C>(step); }) {
    return rule.template prepare<C>(step);
  } else if constexpr (requires { rule.prepare(step); }) {
    return rule.prepare(step);
  } else {
    return step;
  }
}

template <class R>
using DeclaredState = decltype(declared_state(std::declval<const R&>(), Shape{}));

template <class C, class R>
using PreparedStep = decltype(prepared_step<C>(std::declval<const R&>(), {}));

template <class States>
inline constexpr std::size_t array_size = 0;

template <std::size_t count>
inline constexpr std::size_t array_size<std::array<optim::State, count>> = count;

template <class R>
inline constexpr std::size_t state_count = array_size<DeclaredState<R>>;

/// Probes the rule's update with a weight and states of type X, which is a number or a Tensor. The
/// argument at `temporary` is an rvalue, where 0 is the weight and 1 the first state.
template <class R, class C, class X, std::size_t temporary, std::size_t... k>
constexpr bool accepts_arguments(std::index_sequence<k...> /*states*/) {
  using Weight = std::conditional_t<temporary == 0, X, X&>;
  if constexpr (std::same_as<X, C>) {
    return requires(const R& rule, const X& gradient, const PreparedStep<C, R>& step) {
      {
        rule.update_element(std::declval<Weight>(), gradient,
                            std::declval<std::conditional_t<temporary == k + 1, X, X&>>()..., step)
      } -> std::same_as<void>;
    };
  } else {
    return requires(const R& rule, const X& gradient, const PreparedStep<C, R>& step) {
      {
        rule.update_tensor(std::declval<Weight>(), gradient,
                           std::declval<std::conditional_t<temporary == k + 1, X, X&>>()..., step)
      } -> std::same_as<void>;
    };
  }
}

template <class R, class C, class X, std::size_t temporary = state_count<R> + 1>
concept Accepts = accepts_arguments<R, C, X, temporary>(std::make_index_sequence<state_count<R>>());

/// An update that accepts an rvalue changes a copy, and so would silently do nothing.
template <class R, class C, class X, std::size_t... position>
constexpr bool accepts_a_temporary(std::index_sequence<position...> /*weight_and_states*/) {
  return (Accepts<R, C, X, position> || ...);
}

template <class R, class C, class X>
concept UpdatesCopy = accepts_a_temporary<R, C, X>(std::make_index_sequence<state_count<R> + 1>());

template <class R>
concept ElementRule = Accepts<R, float, float> || Accepts<R, double, double>;

template <class R, class Device>
concept TensorRuleOn =
    Accepts<R, float, Tensor<float, Device>> || Accepts<R, double, Tensor<double, Device>>;

template <class R>
concept TensorRule = TensorRuleOn<R, Cpu> || TensorRuleOn<R, Cuda>;

template <class R>
concept HasWeightDecay = requires { R::weight_decay; };

template <class R>
concept HasMisdeclaredState = !requires { &MemberProbe<R>::state; } && !requires(const R& rule) {
  rule.state();
} && !requires(const R& rule, const Shape& shape) { rule.state(shape); };

template <class R, class C>
concept PreparesFor = requires(const R& rule, optim::Step step) {
  rule.template prepare<C>(step);
} || requires(const R& rule, optim::Step step) { rule.prepare(step); };

template <class R>
concept HasMisdeclaredPrepare =
    !requires { &MemberProbe<R>::prepare; } && !PreparesFor<R, float> && !PreparesFor<R, double>;

/// All copies of a rule would share a static member, and so all parameters would get one value.
template <class R>
concept HasStaticSetting =
    !std::is_member_pointer_v<decltype(&R::lr)> ||
    (HasWeightDecay<R> && !std::is_member_pointer_v<decltype(&R::weight_decay)>);

/// These are assertions and not constraints, since each then gives one line that names the remedy.
template <optim::Rule R>
constexpr void check_rule() {
  static_assert(!HasMisdeclaredState<R>,
                "retape: a rule's `state` must be a public `state() const` or `state(const "
                "Shape&) const`");
  static_assert(!HasMisdeclaredPrepare<R>,
                "retape: a rule's `prepare` must be a public `prepare(optim::Step) const`");
  static_assert(!HasStaticSetting<R>, "retape: a rule's `lr` and `weight_decay` cannot be static");
  if constexpr (!std::same_as<DeclaredState<R>, std::array<optim::State, state_count<R>>>) {
    static_assert(!optim::Rule<R>, "retape: `state` must return a std::array of optim::State");
  } else {
    static_assert(ElementRule<R> || TensorRule<R>,
                  "retape: a rule needs `void update_element(T& weight, T gradient, T& state..., "
                  "optim::Step) const`, or `update_tensor` with tensors. It takes one state for "
                  "each entry of `state() const`, and last the result of `prepare`, if there is "
                  "one. Check the spelling of these names");
    static_assert(!(ElementRule<R> && TensorRule<R>),
                  "retape: a rule has either `update_element` or `update_tensor`, not both");
    static_assert(!ElementRule<R> || std::is_trivially_copyable_v<R>,
                  "retape: an element-wise rule is copied to the device, so it must be trivially "
                  "copyable");
    static_assert(!ElementRule<R> || state_count<R> <= max_element_states,
                  "retape: an element-wise rule can have at most 8 states");
  }
  if constexpr (HasWeightDecay<R>) {
    static_assert(std::floating_point<decltype(R::weight_decay)>,
                  "retape: a rule's `weight_decay` must be a double or a float");
  }
}

}  // namespace detail
}  // namespace retape
