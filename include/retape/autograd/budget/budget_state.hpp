// The state that a thread's BudgetEnforcer shares with its BudgetedBackwards.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "retape/autograd/budget/limit_planner.hpp"
#include "retape/autograd/budget/measured_scratch.hpp"
#include "retape/autograd/budget/plan_cache.hpp"
#include "retape/autograd/budget/recorded_tape.hpp"
#include "retape/autograd/budget/step_log.hpp"

namespace retape::detail::budget {

class BudgetedBackward;

struct BudgetState {
  /// Whether it is the MemoryLimit that sets the limit, and not a MemoryBudget.
  bool is_limit_of_planner() const { return planner && planner->activation_budget() < own_limit; }

  void update_limit() { limit = is_limit_of_planner() ? planner->activation_budget() : own_limit; }

  /// Raises the limit to `needed` if a MemoryLimit has the room, and returns whether it has.
  bool grow(std::size_t needed) {
    if (!is_limit_of_planner() || needed > own_limit || !planner->grow(needed)) return false;
    update_limit();
    return true;
  }

  [[noreturn]] void refuse(BudgetShortage shortage, bool saw_whole_pass = false) const {
    if (planner && shortage.needed <= own_limit) planner->refuse(shortage.needed, saw_whole_pass);
    shortage.limit = own_limit;
    throw_budget_error(shortage);
  }

  std::size_t own_limit = no_limit;       ///< the least of the thread's MemoryBudgets
  std::unique_ptr<LimitPlanner> planner;  ///< null without a MemoryLimit
  std::size_t limit = no_limit;           ///< on the activations
  RecordedTape tape;
  PlanCache plan_cache;
  MeasuredScratch measured_scratch;
  StepLog log;
  std::uint64_t prefix = 0;              ///< a hash of the ops since the last backward pass
  BudgetedBackward* backward = nullptr;  ///< set while one of its steps runs
};

}  // namespace retape::detail::budget
