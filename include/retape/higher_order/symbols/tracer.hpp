// Turns a function of symbols into terms. The function may branch on its arguments, so it runs once
// for each way through its branches, and the results are joined by selections.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/autograd/grad_mode.hpp"
#include "retape/core/error.hpp"
#include "retape/higher_order/symbols/functors.hpp"
#include "retape/higher_order/symbols/terms.hpp"

namespace retape::detail::higher {

class Tracer final : symbolic::SymbolSink {
 public:
  static constexpr std::size_t most_comparisons = 64;  ///< on one way through a function
  static constexpr int most_ways = 4096;

  /// `name` is for errors.
  static std::vector<TermId> trace(Terms& terms, std::string_view name,
                                   const std::function<Symbols()>& function) {
    Tracer tracer(terms, name);
    const ScopedValue<SymbolSink*> tracing(current, &tracer);
    return tracer.explore(function);
  }

  static TermId trace_one(Terms& terms, std::string_view name,
                          const std::function<Symbol()>& function) {
    return trace(terms, name, [&] { return Symbols{function()}; }).front();
  }

 private:
  struct Decision {
    TermId condition;
    bool holds;
  };

  Tracer(Terms& terms, std::string_view name) : terms_(&terms), name_(name) {}

  Symbol apply(Primitive primitive, Symbol a, Symbol b) override {
    const bool is_binary = primitive < Primitive::select && primitive != Primitive::negate;
    const TermId first = terms_->of(a);
    return terms_->symbol(terms_->make(primitive, first, is_binary ? terms_->of(b) : no_term));
  }

  bool decide(Primitive comparison, Symbol a, Symbol b) override {
    const TermId first = terms_->of(a);
    const TermId condition = terms_->make(comparison, first, terms_->of(b));
    if (terms_->is_constant(condition)) return terms_->equals(condition, 1);
    for (const Decision& decision : decisions_) {
      if (decision.condition == condition) return decision.holds;
    }
    require_few(decisions_.size() < most_comparisons);
    decisions_.push_back({condition, true});
    return true;
  }

  /// Returns the function's results wherever the decisions so far hold.
  // NOLINTNEXTLINE(misc-no-recursion): no deeper than `most_comparisons`
  std::vector<TermId> explore(const std::function<Symbols()>& function) {
    require_few(++ways_ <= most_ways);
    const std::size_t given = decisions_.size();
    std::vector<TermId> results;
    for (const Symbol& result : function()) results.push_back(terms_->of(result));
    for (; decisions_.size() > given; decisions_.pop_back()) {
      decisions_.back().holds = false;
      const std::vector<TermId> otherwise = explore(function);
      for (std::size_t k = 0; k < results.size(); ++k) {
        results[k] =
            terms_->make(Primitive::select, decisions_.back().condition, results[k], otherwise[k]);
      }
    }
    return results;
  }

  void require_few(bool few) const {
    require(few, name_, "for create_graph, a functor may make at most ", most_comparisons,
            " comparisons of its arguments, with at most ", most_ways,
            " ways through them; give a loop a fixed number of rounds");
  }

  Terms* terms_;
  std::string_view name_;
  std::vector<Decision> decisions_;
  int ways_ = 0;
};

}  // namespace retape::detail::higher
