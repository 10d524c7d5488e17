// The state that a thread's BudgetEnforcer shares with its BudgetedBackwards.
#pragma once

#include <cstddef>
#include <cstdint>

#include "retape/autograd/budget/measured_scratch.hpp"
#include "retape/autograd/budget/plan_cache.hpp"
#include "retape/autograd/budget/recorded_tape.hpp"
#include "retape/autograd/budget/step_log.hpp"

namespace retape::detail::budget {

class BudgetedBackward;

struct BudgetState {
  std::size_t limit = no_limit;
  RecordedTape tape;
  PlanCache plan_cache;
  MeasuredScratch measured_scratch;
  StepLog log;
  std::uint64_t prefix = 0;              ///< a hash of the ops since the last backward pass
  BudgetedBackward* backward = nullptr;  ///< set while one of its steps runs
};

}  // namespace retape::detail::budget
