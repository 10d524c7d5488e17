#pragma once

#include <cstddef>
#include <cstdint>

#include "retape/autograd/budget/measured_scratch.hpp"
#include "retape/autograd/budget/plan_cache.hpp"
#include "retape/autograd/budget/recorded_tape.hpp"
#include "retape/autograd/budget/step_log.hpp"

namespace retape::detail::budget {

class BudgetedBackward;

/// What a thread's budget and its sweeps share.
struct BudgetState {
  std::size_t limit = no_limit;
  RecordedTape tape;
  PlanCache plan_cache;
  MeasuredScratch measured_scratch;
  StepLog log;
  std::uint64_t prefix = 0;              ///< a digest of the ops since the last sweep
  BudgetedBackward* backward = nullptr;  ///< while one of its steps runs
};

}  // namespace retape::detail::budget
