// A formula as a graph of primitives, in which equal terms are one node.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "retape/core/bits.hpp"
#include "retape/higher_order/symbols/symbol.hpp"

namespace retape::detail::higher {

/// A node's number. Operands have lower numbers than their results.
using TermId = int;

/// Stands for an operand that a primitive does not have, and for a derivative that is always zero.
inline constexpr TermId no_term = -1;

struct Term {
  Primitive primitive;
  TermId a = no_term;
  TermId b = no_term;
  TermId c = no_term;
  int number = 0;  ///< of an input, an argument or a call
  double in_double = 0;
  float in_float = 0;

  /// Constants are compared by their bits, so that -0 is not 0 and a NaN is itself.
  friend bool operator==(const Term& x, const Term& y) {
    return x.primitive == y.primitive && x.a == y.a && x.b == y.b && x.c == y.c &&
           x.number == y.number &&
           bit_cast<std::uint64_t>(x.in_double) == bit_cast<std::uint64_t>(y.in_double) &&
           bit_cast<std::uint32_t>(x.in_float) == bit_cast<std::uint32_t>(y.in_float);
  }
};

class Terms {
 public:
  const Term& operator[](TermId id) const { return terms_[id]; }
  TermId size() const { return static_cast<TermId>(terms_.size()); }

  TermId add(const Term& term) {
    const auto [known, is_new] = ids_.try_emplace(term, size());
    if (is_new) terms_.push_back(term);
    return known->second;
  }

  TermId of(symbolic::Symbol symbol) {
    if (!symbol.is_constant()) return symbol.node;
    return add(
        {Primitive::constant, no_term, no_term, no_term, 0, symbol.in_double, symbol.in_float});
  }

  symbolic::Symbol symbol(TermId id) const {
    auto result = symbolic::Symbol::constant(terms_[id].in_double, terms_[id].in_float);
    if (!is_constant(id)) result.node = id;
    return result;
  }

  bool is_constant(TermId id) const { return terms_[id].primitive == Primitive::constant; }

  bool equals(TermId id, double number) const {
    return is_constant(id) && terms_[id].in_double == number && terms_[id].in_float == number;
  }

  /// Adds a primitive, or returns a simpler term of the same value.
  TermId make(Primitive primitive, TermId a, TermId b = no_term, TermId c = no_term) {
    if (primitive == Primitive::gate && is_constant(b)) {
      if (equals(b, 0)) return b;
      primitive = Primitive::multiply;
    }
    if (primitive == Primitive::multiply && equals(a, 1)) return b;
    if ((primitive == Primitive::multiply || primitive == Primitive::divide ||
         primitive == Primitive::pow) &&
        equals(b, 1))
      return a;
    if (primitive == Primitive::pow && equals(b, 2)) return make(Primitive::multiply, a, a);
    if (primitive == Primitive::select && is_constant(a)) return equals(a, 0) ? c : b;
    if (primitive == Primitive::select && b == c) return b;
    if (b != no_term && is_constant(a) && is_constant(b)) {
      if (const TermId folded = fold(primitive, symbol(a), symbol(b)); folded != no_term)
        return folded;
    }
    return add({primitive, a, b, c});
  }

 private:
  struct Hash {
    std::size_t operator()(const Term& term) const {
      auto hash = bit_cast<std::uint64_t>(term.in_double);
      for (const int field :
           {static_cast<int>(term.primitive), term.a, term.b, term.c, term.number})
        hash = (hash ^ hash >> 29U) * 0x9E3779B97F4A7C15U + static_cast<std::uint64_t>(field);
      return hash;
    }
  };

  TermId fold(Primitive primitive, symbolic::Symbol a, symbolic::Symbol b) {
    // A comparison that depends on the precision is left to the kernel.
    const auto agreed = [this](bool in_double, bool in_float) {
      return in_double == in_float ? of(in_double) : no_term;
    };
    switch (primitive) {
      case Primitive::add:
        return of(a + b);
      case Primitive::subtract:
        return of(a - b);
      case Primitive::multiply:
        return of(a * b);
      case Primitive::less:
        return agreed(a.in_double < b.in_double, a.in_float < b.in_float);
      case Primitive::less_equal:
        return agreed(a.in_double <= b.in_double, a.in_float <= b.in_float);
      case Primitive::equal:
        return agreed(a.in_double == b.in_double, a.in_float == b.in_float);
      default:
        return no_term;
    }
  }

  std::vector<Term> terms_;
  std::unordered_map<Term, TermId, Hash> ids_;
};

}  // namespace retape::detail::higher
