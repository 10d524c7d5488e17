// Differentiates formulas. A formula is made of calls of functions, each of which is made of
// primitives.
//
// Between calls, the chain rule runs backwards, just as a fused expression's own backward does. It
// uses a functor's `derivative`, whatever its `value` is, so a straight-through estimator stays
// one. Inside a call it runs forwards, as with dual numbers, so that an infinity in a branch that
// was not taken cannot become a NaN.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <numbers>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "retape/higher_order/symbols/tracer.hpp"

namespace retape::detail::higher {

class Calculus {
 public:
  using Function = std::function<Symbol(std::span<const Symbol>)>;
  using Derivative = std::function<Symbols(std::span<const Symbol>)>;

  Terms terms;

  TermId input(int number) {
    return terms.add({Primitive::input, no_term, no_term, no_term, number});
  }

  /// Without a `derivative`, the call has that of its value. With `selects`, its gradient is zero
  /// wherever its derivative is.
  TermId call(std::string_view name, std::span<const TermId> operands, const Function& value,
              const Derivative& derivative = {}, bool selects = false) {
    std::vector<TermId> arguments;
    Symbols symbols;
    for (const TermId operand : operands) {
      arguments.push_back(terms.is_constant(operand) ? operand
                                                     : terms.add({Primitive::argument, operand,
                                                                  no_term, no_term, terms.size()}));
      symbols.push_back(terms.symbol(arguments.back()));
    }
    Call call{arguments, std::vector<std::optional<TermId>>(arguments.size()), selects};
    if (derivative) {
      const auto partials = Tracer::trace(terms, name, [&] { return derivative(symbols); });
      for (std::size_t k = 0; k < partials.size(); ++k)
        call.partials[k] = as_partial(partials[k], arguments);
    }
    return add_call(Tracer::trace_one(terms, name, [&] { return value(symbols); }),
                    std::move(call));
  }

  /// Returns the gradient of each `wanted` input, given those of some terms. It is `no_term` where
  /// it is always zero.
  std::vector<TermId> gradients(std::span<const std::pair<TermId, TermId>> seeds,
                                const std::vector<bool>& wanted) {
    const std::vector<bool> leads = leads_to(wanted);
    std::vector<TermId> totals(leads.size(), no_term);
    for (const auto& [term, gradient] : seeds) totals[term] = sum(totals[term], gradient);
    std::vector<TermId> results(wanted.size(), no_term);
    for (auto id = static_cast<TermId>(leads.size()); id-- > 0;) {
      if (totals[id] == no_term || !leads[id]) continue;
      const Term term = terms[id];
      if (term.primitive == Primitive::input) results[term.number] = totals[id];
      const std::vector<TermId> operands = operands_of(term);
      for (std::size_t k = 0; k < operands.size(); ++k) {
        if (!leads[operands[k]]) continue;
        const TermId through = chain(totals[id], id, k);
        totals[operands[k]] = sum(totals[operands[k]], through);
      }
    }
    return results;
  }

 private:
  struct Call {
    std::vector<TermId> arguments;
    std::vector<std::optional<TermId>> partials;  ///< each is worked out when it is first needed
    bool selects = false;
  };

  TermId add_call(TermId value, Call call) {
    calls_.push_back(std::move(call));
    return terms.add(
        {Primitive::call, value, no_term, no_term, static_cast<int>(calls_.size()) - 1});
  }

  TermId as_partial(TermId value, const std::vector<TermId>& arguments) {
    if (value == no_term || terms.equals(value, 0)) return no_term;
    if (terms.is_constant(value)) return value;
    if (terms[value].primitive == Primitive::argument) return terms[value].a;
    return add_call(value, {arguments, std::vector<std::optional<TermId>>(arguments.size())});
  }

  /// For a call, these are what it was called with.
  std::vector<TermId> operands_of(const Term& term) const {
    std::vector<TermId> operands;
    if (term.primitive == Primitive::call) {
      for (const TermId id : calls_[term.number].arguments)
        operands.push_back(terms.is_constant(id) ? id : terms[id].a);
      return operands;
    }
    for (const TermId id : {term.a, term.b, term.c}) {
      if (id != no_term) operands.push_back(id);
    }
    return operands;
  }

  /// Says of each term whether it depends on a wanted input.
  std::vector<bool> leads_to(const std::vector<bool>& wanted) const {
    std::vector<bool> leads(terms.size());
    for (TermId id = 0; id < terms.size(); ++id) {
      const Term& term = terms[id];
      leads[id] = term.primitive == Primitive::input
                      ? term.number < std::ssize(wanted) && wanted[term.number]
                      : std::ranges::any_of(operands_of(term), [&](TermId x) { return leads[x]; });
    }
    return leads;
  }

  TermId sum(TermId a, TermId b) {
    return a == no_term ? b : b == no_term ? a : terms.make(Primitive::add, a, b);
  }

  /// Multiplies `factor` by the derivative of a term by its operand k.
  // NOLINTNEXTLINE(misc-no-recursion): a call's value holds no further call
  TermId chain(TermId factor, TermId id, std::size_t k) {
    const Term term = terms[id];
    const bool is_call = term.primitive == Primitive::call;
    const TermId partial = is_call ? partial_of_call(term, k) : partial_of_primitive(id, k);
    if (partial == no_term || terms.equals(partial, 0)) return no_term;
    const bool gated =
        is_call ? calls_[term.number].selects : term.primitive == Primitive::gate && k == 0;
    return terms.make(gated ? Primitive::gate : Primitive::multiply, factor, partial);
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  TermId partial_of_call(const Term& call, std::size_t k) {
    if (const std::optional<TermId> known = calls_[call.number].partials[k]) return *known;
    const std::vector<TermId> arguments = calls_[call.number].arguments;
    std::vector<std::optional<TermId>> tangents(call.a + 1);
    const TermId partial = as_partial(tangent(call.a, arguments[k], tangents), arguments);
    calls_[call.number].partials[k] = partial;
    return partial;
  }

  /// The derivative of a part of a call's value by one argument.
  // NOLINTNEXTLINE(misc-no-recursion): as deep as the functor's formula
  TermId tangent(TermId id, TermId argument, std::vector<std::optional<TermId>>& known) {
    if (const std::optional<TermId> found = known[id]) return *found;
    const Term term = terms[id];
    TermId result = no_term;
    if (term.primitive == Primitive::argument) {
      if (id == argument) result = terms.of(1);
    } else if (term.primitive == Primitive::select) {
      const std::array sides{tangent(term.b, argument, known), tangent(term.c, argument, known)};
      const TermId zero = terms.of(0);
      if (sides[0] != no_term || sides[1] != no_term) {
        result = terms.make(Primitive::select, term.a, sides[0] != no_term ? sides[0] : zero,
                            sides[1] != no_term ? sides[1] : zero);
      }
    } else {
      const std::vector<TermId> operands = operands_of(term);
      for (std::size_t k = 0; k < operands.size(); ++k) {
        const TermId inner = tangent(operands[k], argument, known);
        if (inner != no_term) result = sum(result, chain(inner, id, k));
      }
    }
    known[id] = result;
    return result;
  }

  TermId partial_of_primitive(TermId id, std::size_t k) {
    const Term term = terms[id];
    const Symbol a = terms.symbol(term.a);
    const Symbol b = term.b != no_term ? terms.symbol(term.b) : Symbol();
    const Symbol y = terms.symbol(id);
    return Tracer::trace_one(terms, "derivative",
                             [&] { return rule(term.primitive, k == 0, a, b, y); });
  }

  /// The derivative of y = primitive(a, b), by a or by b.
  static Symbol rule(Primitive primitive, bool by_first, Symbol a, Symbol b, Symbol y) {
    namespace s = symbolic;
    switch (primitive) {
      case Primitive::add:
        return 1;
      case Primitive::subtract:
        return by_first ? 1 : -1;
      case Primitive::multiply:
      case Primitive::gate:
        return by_first ? b : a;
      case Primitive::divide:
        return by_first ? 1 / b : -y / b;
      case Primitive::negate:
        return -1;
      case Primitive::pow:
        if (by_first) return b == 0 ? 0 : b * s::pow(a, b - 1);
        return a == 0 && b >= 0 ? 0 : y * s::log(a);
      case Primitive::acos:
        return -1 / s::sqrt(1 - a * a);
      case Primitive::asin:
        return 1 / s::sqrt(1 - a * a);
      case Primitive::atan:
        return 1 / (1 + a * a);
      case Primitive::cos:
        return -s::sin(a);
      case Primitive::erf:
        return 2 * std::numbers::inv_sqrtpi * s::exp(-a * a);
      case Primitive::exp:
      case Primitive::expm1:
        return s::exp(a);
      case Primitive::fabs:
        return a > 0 ? 1 : a < 0 ? -1 : 0;
      case Primitive::log:
        return 1 / a;
      case Primitive::log1p:
        return 1 / (1 + a);
      case Primitive::normal_cdf:
        return std::numbers::inv_sqrtpi / std::numbers::sqrt2 * s::exp(-0.5 * a * a);
      case Primitive::sigmoid:
        return y * (1 - y);
      case Primitive::sin:
        return s::cos(a);
      case Primitive::softplus:
        return s::sigmoid(a);
      case Primitive::sqrt:
        return 0.5 / y;
      case Primitive::tan:
        return 1 + y * y;
      case Primitive::tanh:
        return 1 - y * y;
      default:  // comparisons and roundings
        return 0;
    }
  }

  std::vector<Call> calls_;
};

}  // namespace retape::detail::higher
