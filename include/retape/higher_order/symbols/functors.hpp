// The element-wise functors that can run on symbols, by their types.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <map>
#include <span>
#include <string_view>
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
  /// Null unless the functor is a user's, and has a derivative.
  bool (*depends_on_type)(const void* functor) = nullptr;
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

/// A functor can ask for the type of its argument, and would then show symbols another formula than
/// it computes for floats. So both are tried on a few numbers, wherever rounding cannot matter.
template <class Functor, std::size_t... i>
bool depends_on_type(const void* erased) {
  const Functor& functor = *static_cast<const Functor*>(erased);
  constexpr std::array sizes{0.0F, 1.3e-7F, 1.7e-5F, 1.1e-3F, 0.137F, 0.71F, 2.9F, 17.3F};
  const auto differ = [](Symbol symbol, double real) {
    const double size = std::abs(symbol.in_double);
    return std::abs(symbol.in_float - symbol.in_double) <= 1e-4 * size && std::isfinite(real) &&
           std::abs(real - symbol.in_double) > 0.01 * size + 1e-5;
  };
  for (std::size_t round = 0; round < 2 * sizes.size(); ++round) {
    const std::array x{sizes[(round + 3 * i) % sizes.size()] *
                       (round < sizes.size() ? 1.0F : -1.0F)...};
    const std::array<Symbol, sizeof...(i)> symbols{functor.derivative(Symbol(x[i])...)};
    const std::array<Symbol, sizeof...(i)> reals = [&] {
      const auto partials = functor.derivative(x[i]...);
      if constexpr (requires { partials[0]; }) {
        return std::array<Symbol, sizeof...(i)>{partials[i]...};
      } else {
        return std::array<Symbol, sizeof...(i)>{partials};
      }
    }();
    if ((differ(symbols[i], reals[i].in_double) || ...) ||
        differ(functor.value(Symbol(x[i])...), static_cast<double>(functor.value(x[i]...))))
      return true;
  }
  return false;
}

template <class Functor>
constexpr bool is_built_in() {
  return std::string_view(__PRETTY_FUNCTION__).find("= retape::detail::") != std::string_view::npos;
}

/// A functor whose members take only numbers is left out, and `create_graph` then names it.
template <class Functor, std::size_t... i>
bool add_functor(std::index_sequence<i...> /*arguments*/) {
  using X = std::array<Symbol, sizeof...(i)>;
  if constexpr (requires(const Functor f, const X x) { f.value(x[i]...); }) {
    SymbolicFunctor functor{&symbolic_value<Functor, i...>, nullptr, Selecting<Functor>};
    if constexpr (requires(const Functor f, const X x) { f.derivative(x[i]...); }) {
      functor.derivative = &symbolic_derivative<Functor, i...>;
      if constexpr (!is_built_in<Functor>())
        functor.depends_on_type = &depends_on_type<Functor, i...>;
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
