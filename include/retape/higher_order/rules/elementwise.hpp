// The recorded backward of fused element-wise formulas, and of the ops that are nearly that.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <typeindex>
#include <utility>
#include <vector>

#include "retape/higher_order/ops/program_operation.hpp"
#include "retape/higher_order/rules/rule.hpp"
#include "retape/tensor/map_operation.hpp"

namespace retape::detail::higher {

inline TermId call_functor(Calculus& calculus, const FormulaPart& part,
                           std::span<const TermId> operands, bool needs_derivative) {
  const auto found = symbolic_functors().find({*part.functor_type, part.arity});
  require(
      found != symbolic_functors().end() && (found->second.derivative || !needs_derivative),
      part.name,
      "for create_graph, the functor's `value` and `derivative` must be templates that take any "
      "type of number, and <retape/higher_order.hpp> must be included before the functor");
  const SymbolicFunctor& functor = found->second;
  require(functor.depends_on_type == nullptr || !functor.depends_on_type(part.functor), part.name,
          "for create_graph, the functor must have one formula for every type of number; take what "
          "depends on the precision from the functions of std::numeric_limits");
  Calculus::Derivative derivative;
  if (functor.derivative != nullptr) {
    derivative = [&](std::span<const Symbol> x) { return functor.derivative(part.functor, x); };
  }
  return calculus.call(
      part.name, operands,
      [&](std::span<const Symbol> x) { return functor.value(part.functor, x); }, derivative,
      functor.selects);
}

/// `wanted` says which of the leaves need a gradient.
inline SharedProgram program_of(const FormulaParts& formula, const std::vector<bool>& wanted) {
  Calculus calculus;
  std::vector<TermId> stack;
  std::vector<bool> tracked;  // beside the stack
  int leaves = 0;
  for (const FormulaPart& part : formula.all) {
    if (part.kind == FormulaPart::Kind::call) {
      const auto first = std::ssize(stack) - part.arity;
      const bool any = std::find(tracked.begin() + first, tracked.end(), true) != tracked.end();
      stack[first] = call_functor(calculus, part, std::span(stack).subspan(first), any);
      tracked[first] = any;
      stack.resize(first + 1);
      tracked.resize(first + 1);
    } else {
      const bool is_leaf = part.kind == FormulaPart::Kind::leaf;
      tracked.push_back(is_leaf && wanted[leaves]);
      stack.push_back(is_leaf ? calculus.input(leaves++) : calculus.terms.of(part.number));
    }
  }
  return std::make_shared<Program>(formula.description(), std::move(calculus), leaves, stack);
}

inline void formula_rule(RecordedStep& step, const UntypedMap& map) {
  FormulaParts formula;
  map.list_formula(formula);
  std::vector<bool> wanted;
  for (int i = 0; i < step.input_count(); ++i) wanted.push_back(step.wants(i));
  give_program_gradients(step, *program_of(formula, wanted), {step.output_grad()});
}

inline void softmax_rule(RecordedStep& step, bool logarithm) {
  using X = std::span<const Symbol>;
  static const SharedProgram of_softmax =
      Program::of("softmax_backward", 3, [](X x) { return x[1] * (x[0] - x[2]); });
  static const SharedProgram of_logarithm =
      Program::of("log_softmax_backward", 3, [](X x) { return x[0] - symbolic::exp(x[1]) * x[2]; });
  const Variable gradient = step.output_grad();
  const Variable y = step.output();
  const Variable totals = row_sums(logarithm ? gradient : times(widened(gradient), y));
  step.give(0, mapped(logarithm ? of_logarithm : of_softmax, {gradient, y, totals}));
}

/// Equal extremes share the gradient. The input is [outer, size, inner].
inline void extreme_rule(RecordedStep& step) {
  using X = std::span<const Symbol>;
  static const SharedProgram is_chosen = Program::of(
      "eq", 2, [](X x) -> Symbol { return x[0] == x[1] || symbolic::isnan(x[0]) ? 1 : 0; });
  static const SharedProgram share =
      Program::of("amax_backward", 3, [](X x) { return x[0] == 0 ? 0 : x[1] / x[2]; });
  const Variable gradient = step.output_grad();
  const Variable chosen =
      mapped(is_chosen, {widened(detached(step.input(0))), detached(step.output())});
  step.give(0, mapped(share, {chosen, gradient, summed_to(chosen, gradient.shape())}));
}

}  // namespace retape::detail::higher
