#pragma once

#include <cstddef>
#include <cstdint>

#include "retape/autograd/budget/appetites.hpp"
#include "retape/autograd/budget/lessons.hpp"
#include "retape/autograd/budget/recorded_tape.hpp"
#include "retape/autograd/budget/step_log.hpp"

namespace retape::detail::budget {

template <class Deferred = void>
class BudgetedSweep;

/// What a thread's budget and its sweeps share.
struct Ledger {
  std::size_t limit = no_limit;
  RecordedTape tape;
  Lessons lessons;
  Appetites appetites;
  StepLog log;
  std::uint64_t prefix = 0;          ///< a digest of the ops since the last sweep
  BudgetedSweep<>* sweep = nullptr;  ///< while one of its steps runs
};

}  // namespace retape::detail::budget
