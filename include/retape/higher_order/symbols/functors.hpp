// The element-wise functors that can run on symbols, by their types.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <span>
#include <typeindex>
#include <utility>
#include <vector>

#include "retape/higher_order/symbols/standard_math.hpp"
#include "retape/tensor/elementwise.hpp"

namespace retape::detail {

namespace higher {

using symbolic::Symbol;
using Symbols = std::vector<Symbol>;

struct SymbolicFunctor {
  Symbol (*value)(const void* functor, std::span<const Symbol> arguments);
  /// Null for a functor without a derivative.
  Symbols (*derivative)(const void* functor, std::span<const Symbol> arguments);
  bool selects;
};

/// The key is the functor's type and its number of arguments. The entries are made before `main`.
inline std::map<std::pair<std::type_index, int>, SymbolicFunctor>& symbolic_functors() {
  static std::map<std::pair<std::type_index, int>, SymbolicFunctor> functors;
  return functors;
}

template <class Functor, std::size_t... i>
Symbol symbolic_value(const void* functor, std::span<const Symbol> x) {
  return static_cast<const Functor*>(functor)->value(x[i]...);
}

template <class Functor, std::size_t... i>
Symbols symbolic_derivative(const void* functor, std::span<const Symbol> x) {
  const std::array<Symbol, sizeof...(i)> partials{
      static_cast<const Functor*>(functor)->derivative(x[i]...)};
  return Symbols(partials.begin(), partials.end());
}

/// A functor whose members take only numbers is left out, and `create_graph` then names it.
template <class Functor, std::size_t... i>
bool add_functor(std::index_sequence<i...> /*arguments*/) {
  using X = std::array<Symbol, sizeof...(i)>;
  if constexpr (requires(const Functor f, const X x) { f.value(x[i]...); }) {
    SymbolicFunctor functor{&symbolic_value<Functor, i...>, nullptr, Selecting<Functor>};
    if constexpr (requires(const Functor f, const X x) { f.derivative(x[i]...); }) {
      functor.derivative = &symbolic_derivative<Functor, i...>;
    }
    symbolic_functors().emplace(std::make_pair(std::type_index(typeid(Functor)), sizeof...(i)),
                                functor);
  }
  return true;
}

template <class Functor, std::size_t arity>
inline const bool is_known = add_functor<Functor>(std::make_index_sequence<arity>{});

}  // namespace higher

template <class Functor, std::size_t arity>
void note_functor(FunctorUse<Functor, arity> /*use*/) {
  static_cast<void>(&higher::is_known<Functor, arity>);
}

}  // namespace retape::detail
