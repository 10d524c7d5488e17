// Turns a call of an element-wise function into an expression, and fuses chains of such calls.
#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>
#include <utility>

#include "retape/tensor/expression.hpp"

namespace retape {

/// An element-wise function: a `name`, a `value` and, to be differentiable, a `derivative`.
template <class F>
concept ElementwiseFunctor = std::is_trivially_copyable_v<F> && requires {
  { F::name } -> std::convertible_to<std::string_view>;
};

/// An argument of an element-wise function.
template <class X>
concept TensorOrScalar = TensorLike<X> || Scalar<X>;

namespace detail {

inline constexpr int max_fused_leaves = 8;
inline constexpr int max_fused_calls = 16;

/// Only a temporary expression fuses: nobody else can ask for its value.
template <class X>
concept TemporaryExpression = !std::is_const_v<X> && requires { typename X::formula_type; };

/// The first tensor among the arguments, passing over masks if there is another.
template <class First, class... Rest>
constexpr auto leading_tensor() {
  constexpr bool numbers_follow = ((TensorLike<Rest> && !BoolTensor<Rest>) || ...);
  if constexpr (TensorLike<First> && !(BoolTensor<First> && numbers_follow)) {
    return std::type_identity<TensorOf<First>>{};
  } else {
    return leading_tensor<Rest...>();
  }
}

template <class... Args>
using LeadingTensor = typename decltype(leading_tensor<Args...>())::type;

/// Whether argument `position` of the functor is a mask, whatever type the others have.
template <class Functor>
constexpr bool takes_mask_at([[maybe_unused]] std::size_t position) {
  if constexpr (requires { Functor::takes_mask; }) return position == 0;
  return false;
}

template <Element T, Element From>
Wide<T> to_constant(From number, [[maybe_unused]] std::string_view op) {
  static_assert(Floating<T> || std::integral<From>,
                "retape: a floating-point number with an integer tensor; cast the tensor first");
  const auto converted = convert<Wide<T>>(number);
  if constexpr (std::integral<T> && std::integral<From>) {
    require(std::cmp_equal(+converted, +number), op, "the number ", +number, " does not fit ",
            element_name<T>());
  }
  return converted;
}

/// Builds the formula and the leaves of one call from its arguments.
struct Fusion {
  template <bool fuse, Element T, class X>
  static auto formula_of(const std::remove_reference_t<X>& x, std::string_view op) {
    if constexpr (Scalar<X>) {
      return Constant<Wide<T>>{to_constant<T>(x, op)};
    } else if constexpr (fuse && is_fusable<X, T>) {
      return x.formula_;
    } else {
      return Argument<!std::same_as<ElementOf<X>, T>>{};
    }
  }

  template <bool fuse, Element T, class... Args, class Functor>
  static auto call(const Functor& functor, const std::remove_reference_t<Args>&... args) {
    return Call<Functor, decltype(formula_of<fuse, T, Args>(args, {}))...>{
        {formula_of<fuse, T, Args>(args, Functor::name)}..., functor};
  }

  template <bool fuse, Element T, class... Args>
  static std::vector<Operand> take_leaves(std::remove_reference_t<Args>&... args) {
    std::vector<Operand> leaves;
    leaves.reserve(sizeof...(Args));
    (append_leaves<fuse, T, Args>(leaves, args), ...);
    if (!grad_enabled) detach(leaves);
    return leaves;
  }

  /// A call may take one expression both by name and moved. The name wins, in either order.
  template <class X>
  static void evaluate_if_named([[maybe_unused]] const std::remove_reference_t<X>& x) {
    if constexpr (TemporaryExpression<std::remove_cvref_t<X>> && !TemporaryExpression<X>) {
      x.variable();
    }
  }

  /// A named expression that was evaluated and then moved: its leaves are gone.
  template <class X>
  static bool is_spent([[maybe_unused]] const std::remove_reference_t<X>& x) {
    if constexpr (TemporaryExpression<X>) return x.state_.leaves.empty();
    return false;
  }

 private:
  static void move_leaves(ExpressionState& from, std::vector<Operand>& to);

  static void detach(std::vector<Operand>& leaves);

  template <class X, class T>
  static constexpr bool is_fusable = requires {
    requires TemporaryExpression<X>;
    requires std::same_as<ElementOf<X>, T>;
  };

  template <bool fuse, Element T, class X>
  static void append_leaves(std::vector<Operand>& leaves, std::remove_reference_t<X>& x) {
    if constexpr (fuse && is_fusable<X, T>) {
      move_leaves(x.state_, leaves);
    } else if constexpr (TensorLike<X>) {
      leaves.emplace_back(variable_of(x));
    }
  }
};

template <class... Args>
Shape broadcast_shape(std::string_view op, const Args&... args) {
  Shape shape;
  const auto include = [&]<class X>(const X& x) {
    if constexpr (TensorLike<X>) shape = broadcast(shape, x.shape(), op);
  };
  (include(args), ...);
  return shape;
}

template <class Leading, class X, bool is_mask>
constexpr bool check_argument() {
  if constexpr (Scalar<X>) {
    return true;
  } else if constexpr (is_mask) {
    return check_same_device<Leading, X>();
  } else {
    return check_same_type<Leading, X>();
  }
}

template <class Leading, class Functor, class... Args>
constexpr bool check_arguments() {
  return []<std::size_t... i>(std::index_sequence<i...>) {
    return (check_argument<Leading, Args, takes_mask_at<Functor>(i)>() && ...);
  }(std::index_sequence_for<Args...>{});
}

template <class C, class>
using Repeat = C;

/// After <retape/higher_order.hpp>, a call of `note_functor` with this makes the functor known to
/// it. Before, there is no such function, so no functor has to compile for anything but numbers.
template <class Functor, std::size_t arity>
struct FunctorUse {};

template <class Leading, class Functor, class... Args>
auto make_expression(const Functor& functor, Args&&... args) {
  using T = ElementOf<Leading>;
  using Use = FunctorUse<Functor, sizeof...(Args)>;
  if constexpr (Floating<T> && requires { note_functor(Use{}); }) note_functor(Use{});
  using Device = DeviceOf<Leading>;
  using Fused = decltype(Fusion::call<true, T, Args...>(functor, args...));
  constexpr bool fuse = Fused::leaves <= max_fused_leaves && Fused::calls <= max_fused_calls;

  const Shape shape = broadcast_shape(Functor::name, args...);
  check_sizes(shape, Functor::name);
  const auto formula = Fusion::call<fuse, T, Args...>(functor, args...);
  using Result = Expression<std::remove_const_t<decltype(formula)>, T, Device>;
  const auto checked = [](std::vector<Operand> leaves) {
    constexpr bool differentiable =
        requires { functor.derivative(std::declval<Repeat<Wide<T>, Args>>()...); };
    require(
        differentiable || !will_record(leaves), Functor::name,
        "the functor has no derivative, but an input needs a gradient; detach it or use NoGrad");
    return leaves;
  };

  if constexpr (fuse && (TemporaryExpression<Args> || ...)) {
    (Fusion::evaluate_if_named<Args>(args), ...);
    if ((Fusion::is_spent<Args>(args) || ...)) {
      auto alone = Fusion::call<false, T, Args...>(functor, args...);
      return Result(formula,
                    MapOperation<decltype(alone), T, Device>::run(
                        alone, shape, checked(Fusion::take_leaves<false, T, Args...>(args...))));
    }
  }
  return Result(formula, shape, checked(Fusion::take_leaves<fuse, T, Args...>(args...)));
}

/// A comparison. It runs at once, and its bools are not on the tape.
template <class Functor, class... Args>
auto predicate(const Functor& functor, Args&&... args) {
  using Leading = LeadingTensor<Args...>;
  using T = ElementOf<Leading>;
  using Device = DeviceOf<Leading>;
  if constexpr (check_arguments<Leading, Functor, Args...>()) {
    const Shape shape = broadcast_shape(Functor::name, args...);
    check_sizes(shape, Functor::name);
    auto formula = Fusion::call<false, T, Args...>(functor, args...);
    const NoGrad no_grad;
    return Access::wrap<bool, Device>(MapOperation<decltype(formula), T, Device, bool>::run(
        formula, shape, Fusion::take_leaves<false, T, Args...>(args...)));
  } else {
    return Tensor<bool, Device>();
  }
}

}  // namespace detail

/// Applies a functor to tensors and numbers, with broadcasting. The result is an expression, which
/// fuses with the element-wise functions around it.
template <ElementwiseFunctor Functor, TensorOrScalar... Args>
  requires(TensorLike<Args> || ...)
auto elementwise(const Functor& functor, Args&&... args) {
  using Leading = detail::LeadingTensor<Args...>;
  if constexpr (detail::check_arguments<Leading, Functor, Args...>()) {
    return detail::make_expression<Leading>(functor, std::forward<Args>(args)...);
  } else {
    return Leading();  // keeps the failed assertion the only error
  }
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/tensor/elementwise.ipp"
#endif
