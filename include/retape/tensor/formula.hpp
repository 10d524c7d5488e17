// The compile-time tree behind an expression. A formula is plain data that any backend can copy
// into a loop or a kernel; its leaves are numbered from left to right.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include "retape/core/bits.hpp"

namespace retape::detail {

/// Sets of leaves are bit masks.
using LeafSet = unsigned;

constexpr LeafSet first_leaves(int count) { return (1U << static_cast<unsigned>(count)) - 1U; }
constexpr bool contains(LeafSet set, int leaf) { return ((set >> leaf) & 1U) != 0; }

/// One node of a formula, for code that does not know the formula's type.
struct FormulaPart {
  enum class Kind : std::uint8_t { leaf, constant, call };

  Kind kind;
  double number = 0;
  std::string_view name{};
  const std::type_info* functor_type = nullptr;
  const void* functor = nullptr;
  int arity = 0;
};

/// A formula's nodes in the order of evaluation, so that a call follows its arguments.
struct FormulaParts {
  void add_leaf();
  void add_constant(double number);
  void add_call(std::string_view name, const std::type_info& type, const void* functor, int arity);

  /// The functors' names: "tanh+mul+add".
  std::string description() const;

  std::vector<FormulaPart> all;
};

template <bool is_mask>
struct Argument {
  static constexpr int leaves = 1;
  static constexpr int calls = 0;
  static constexpr LeafSet masks = is_mask ? 1 : 0;  ///< the leaves that hold bools
  static constexpr LeafSet passed_through = 1;       ///< those whose derivative is 1

  /// The leaves whose values the gradients of the `wanted` ones depend on.
  static constexpr LeafSet reads(LeafSet /*wanted*/) { return 0; }
  void list(FormulaParts& parts) const { parts.add_leaf(); }

  template <class C>
  RETAPE_HOST_DEVICE C value(const C* x) const {
    return *x;
  }
  template <class C>
  RETAPE_HOST_DEVICE void backward(const C* /*x*/, C gradient, C* dx) const {
    *dx = gradient;
  }
};

template <class C>
struct Constant {
  static constexpr int leaves = 0;
  static constexpr int calls = 0;
  static constexpr LeafSet masks = 0;
  static constexpr LeafSet passed_through = 0;

  static constexpr LeafSet reads(LeafSet /*wanted*/) { return 0; }
  void list(FormulaParts& parts) const { parts.add_constant(static_cast<double>(number)); }

  RETAPE_HOST_DEVICE C value(const C* /*x*/) const { return number; }
  RETAPE_HOST_DEVICE void backward(const C* /*x*/, C /*gradient*/, C* /*dx*/) const {}

  C number;
};

/// The arguments that a functor's derivative by `argument` depends on: all, unless it says less.
template <class Functor>
constexpr unsigned derivative_reads([[maybe_unused]] int argument) {
  if constexpr (requires { Functor::reads(0); }) return Functor::reads(argument);
  return ~0U;
}

template <class Functor>
concept Selecting = Functor::selects;

/// The arguments by which a functor's derivative is always 1.
template <class Functor>
constexpr unsigned unit_derivatives() {
  if constexpr (requires { Functor::unit_derivatives; }) return Functor::unit_derivatives;
  return 0;
}

template <class C, std::size_t size>
struct PlainArray {
  C at[size];
};

template <std::size_t position, class Formula>
struct Branch {
  Formula formula;
};

template <class Functor, class Positions, class... Formulas>
struct CallNode;

template <class Functor, std::size_t... i, class... Formulas>
struct CallNode<Functor, std::index_sequence<i...>, Formulas...> : Branch<i, Formulas>... {
  template <std::size_t position>
  static constexpr int offset = ((i < position ? Formulas::leaves : 0) + ...);

  static constexpr int leaves = (Formulas::leaves + ...);
  static constexpr int calls = 1 + (Formulas::calls + ...);
  static constexpr LeafSet masks = ((Formulas::masks << offset<i>) | ...);
  static constexpr LeafSet passed_through =
      ((contains(unit_derivatives<Functor>(), i) ? Formulas::passed_through << offset<i> : 0) |
       ...);

  static constexpr LeafSet reads(LeafSet wanted) {
    const std::array wanted_below{((wanted >> offset<i>)&first_leaves(Formulas::leaves))...};
    const unsigned arguments = ((wanted_below[i] != 0 ? derivative_reads<Functor>(i) : 0) | ...);
    return (((contains(arguments, i) ? first_leaves(Formulas::leaves)
                                     : Formulas::reads(wanted_below[i]))
             << offset<i>) |
            ...);
  }

  void list(FormulaParts& parts) const {
    (Branch<i, Formulas>::formula.list(parts), ...);
    parts.add_call(Functor::name, typeid(Functor), &functor, sizeof...(i));
  }

  template <class C>
  RETAPE_HOST_DEVICE C value(const C* x) const {
    return static_cast<C>(functor.value(Branch<i, Formulas>::formula.value(x + offset<i>)...));
  }

  // Inner values are computed again instead of stored; the compiler shares the repeats.
  template <class C>
  RETAPE_HOST_DEVICE void backward(const C* x, C gradient, C* dx) const {
    if constexpr (requires { functor.derivative((static_cast<void>(i), gradient)...); }) {
      using Partials = decltype(functor.derivative((static_cast<void>(i), gradient)...));
      static_assert(sizeof...(i) == 1 || std::same_as<Partials, std::array<C, sizeof...(i)>>,
                    "retape: `derivative` must return a std::array with one entry per argument");
      // Through a plain array, since kernels cannot call the members of std::array.
      const auto partials =
          detail::bit_cast<PlainArray<C, sizeof...(i)>>(std::array<C, sizeof...(i)>{
              functor.derivative(Branch<i, Formulas>::formula.value(x + offset<i>)...)});
      (Branch<i, Formulas>::formula.backward(x + offset<i>, chain(gradient, partials.at[i]),
                                             dx + offset<i>),
       ...);
    } else {
      // Construction has made sure that none of these leaves wants a gradient.
      for (int leaf = 0; leaf < leaves; ++leaf) dx[leaf] = C{0};
    }
  }

  Functor functor;

 private:
  // A branch that was not selected gets zero even from an infinite gradient, as in sqrt(relu(x)).
  template <class C>
  RETAPE_HOST_DEVICE static C chain(C gradient, C partial) {
    if constexpr (Selecting<Functor>) return pick(partial == C{0}, C{0}, gradient * partial);
    return gradient * partial;
  }
};

template <class Functor, class... Formulas>
using Call = CallNode<Functor, std::index_sequence_for<Formulas...>, Formulas...>;

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/tensor/formula.ipp"
#endif
