// Some formulas of common inputs, as instructions for one fused pass over the elements.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "retape/higher_order/symbols/calculus.hpp"

namespace retape::detail::higher {

class Program {
 public:
  /// Its operands and its result are registers. The result's is none of the operands'.
  struct Instruction {
    Term term;
    int result;
  };

  /// An output that is `no_term` is always zero, and is not computed.
  Program(std::string name, Calculus calculus, int inputs, std::vector<TermId> outputs)
      : name_(std::move(name)),
        calculus_(std::move(calculus)),
        outputs_(std::move(outputs)),
        used_(inputs) {
    compile();
  }

  static std::shared_ptr<const Program> of(std::string name, int inputs,
                                           const Calculus::Function& function) {
    Calculus calculus;
    std::vector<TermId> operands;
    for (int i = 0; i < inputs; ++i) operands.push_back(calculus.input(i));
    const TermId result = calculus.call(name, operands, function);
    return std::make_shared<Program>(std::move(name), std::move(calculus), inputs,
                                     std::vector{result});
  }

  const std::string& name() const { return name_; }
  int input_count() const { return static_cast<int>(used_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool uses(int input) const { return used_[input]; }

  /// Whether the instructions write this output. They number only those that they write.
  bool computes(int output) const {
    return outputs_[output] != no_term && copied_input(output) < 0;
  }

  /// The input that an output is equal to, or -1.
  int copied_input(int output) const {
    if (outputs_[output] == no_term) return -1;
    const Term& term = calculus_.terms[outputs_[output]];
    return term.primitive == Primitive::input ? term.number : -1;
  }

  const std::vector<Instruction>& instructions() const { return instructions_; }
  int register_count() const { return registers_; }

  /// The program whose inputs are these inputs and then the outputs' gradients, of which it reads
  /// those that are `given`. It has an output for each of these inputs, with the `wanted`
  /// gradients.
  std::shared_ptr<const Program> gradient(const std::vector<bool>& wanted,
                                          const std::vector<bool>& given) const {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const Program>& known = gradients_[{wanted, given}];
    if (known) return known;
    Calculus calculus = calculus_;
    std::vector<std::pair<TermId, TermId>> seeds;
    for (int k = 0; k < output_count(); ++k) {
      if (given[k] && outputs_[k] != no_term)
        seeds.emplace_back(outputs_[k], calculus.input(input_count() + k));
    }
    std::vector<TermId> results = calculus.gradients(seeds, wanted);
    known = std::make_shared<Program>(name_ + "_backward", std::move(calculus),
                                      input_count() + output_count(), std::move(results));
    return known;
  }

 private:
  /// Copies a term to `plain` without its calls and arguments, so that equal work is done once.
  // NOLINTNEXTLINE(misc-no-recursion): as deep as the formula
  TermId lower(TermId id, Terms& plain, std::vector<TermId>& lowered) const {
    if (id == no_term) return no_term;
    if (lowered[id] != no_term) return lowered[id];
    Term term = calculus_.terms[id];
    for (TermId* operand : {&term.a, &term.b, &term.c}) *operand = lower(*operand, plain, lowered);
    const bool is_name = term.primitive == Primitive::call || term.primitive == Primitive::argument;
    lowered[id] = is_name ? term.a : plain.add(term);
    return lowered[id];
  }

  void compile() {
    Terms plain;
    std::vector<TermId> lowered(calculus_.terms.size(), no_term);
    for (int k = 0, written = 0; k < output_count(); ++k) {
      if (!computes(k)) continue;
      plain.add(
          {Primitive::output, lower(outputs_[k], plain, lowered), no_term, no_term, written++});
    }
    std::vector<TermId> last_use(plain.size(), no_term);
    for (TermId id = 0; id < plain.size(); ++id) {
      for (const TermId operand : {plain[id].a, plain[id].b, plain[id].c}) {
        if (operand != no_term) last_use[operand] = id;
      }
    }
    std::vector<int> free;
    for (TermId id = 0; id < plain.size(); ++id) {
      if (free.empty()) free.push_back(registers_++);
      Instruction instruction{plain[id], free.back()};
      Term& term = instruction.term;
      if (term.primitive != Primitive::output) free.pop_back();
      if (term.primitive == Primitive::input) used_[term.number] = true;
      for (TermId* operand : {&term.a, &term.b, &term.c}) {
        if (*operand == no_term) continue;
        const TermId source = std::exchange(*operand, instructions_[*operand].result);
        if (last_use[source] != id) continue;
        last_use[source] = no_term;
        free.push_back(*operand);
      }
      instructions_.push_back(instruction);
    }
  }

  std::string name_;
  Calculus calculus_;
  std::vector<TermId> outputs_;
  std::vector<bool> used_;
  std::vector<Instruction> instructions_;
  int registers_ = 0;
  mutable std::mutex mutex_;
  mutable std::map<std::array<std::vector<bool>, 2>, std::shared_ptr<const Program>> gradients_;
};

}  // namespace retape::detail::higher
