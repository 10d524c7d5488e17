// The interfaces through which recording and the backward pass call a memory budget. The code
// behind them is in budget/.
//
// These interfaces hold std::functions where virtual functions would be usual. GCC optimises every
// override that it sees, in case it can call it directly, so each header-only program would compile
// the whole planner. This way, only a program that makes a MemoryBudget does.
#pragma once

#include <functional>
#include <memory>

#include "retape/autograd/grad_mode.hpp"
#include "retape/autograd/tape/entry.hpp"
#include "retape/core/allocation_hooks.hpp"

namespace retape::detail {

struct BackwardPlan;

/// Keeps one backward pass within the budget.
struct BackwardSupervisor {
  /// True if the plan guesses at the memory of some step, so that the pass could still be refused.
  bool tentative = false;
  /// The budget may replace the plan's steps from the current one on, in this call or while that
  /// step allocates.
  std::function<void(BackwardPlan& plan)> before_step;
  std::function<void(const BackwardPlan& plan)> after_step;
  std::function<void()> finish;
};

struct Budget : AllocationGuard {
  /// Called for every op that this thread records, in execution order.
  std::function<void(const std::shared_ptr<Entry>& entry)> on_record;
  /// Called when a recorded backward pass has put an entry's outputs back on the tape.
  std::function<void(const Entry& entry)> on_restore;
  /// Gives the plan steps that fit, or throws. Returns null if there is nothing to supervise.
  std::function<std::unique_ptr<BackwardSupervisor>(BackwardPlan& plan)> fit;
  /// Throws if a first pass, which had no backward, has gone past the budget.
  std::function<void()> settle;
};

/// True inside a `PrivateTape`. A budget counts what that allocates as scratch, and plans nothing.
inline thread_local bool on_private_tape = false;

/// The calling thread's budget, or null. The cast is safe because every AllocationGuard is a
/// Budget.
inline Budget* current_budget() {
  return on_private_tape ? nullptr : static_cast<Budget*>(allocation_guard);
}

/// Set while a backward pass, or a call of `Budget::settle`, is sure to follow. A budget that is
/// too small then refuses there, where it knows how much is enough.
inline thread_local bool refusal_waits = false;

/// Runs the first batch of an evaluation or a prediction.
inline void run_first_batch(const std::function<void()>& run) {
  {
    refusal_waits = false;
    const ScopedValue waiting(refusal_waits, true);
    run();
  }
  if (Budget* const budget = current_budget()) budget->settle();
}

/// While in scope, no budget is asked about allocations. It is for copies of weights on their way
/// from or to a file.
class [[nodiscard]] OutsideBudget {
  ScopedValue<AllocationGuard*> unguarded_{allocation_guard, nullptr};
};

/// Keeps an entry recomputable under a budget, given an input that its backward does not read. The
/// entry holds the input if that cannot be recomputed or its advice is `keep`, and claims it
/// otherwise. It does neither for an input from a finished graph, since a running sum of losses
/// would then keep something of every training step.
inline void hold_or_claim(Entry& entry, Operand& input, const std::shared_ptr<Storage>& bytes) {
  Value& value = *input.value;
  if (value.producer->finished || value.producer->follows_finished) {
    entry.follows_finished = true;
  } else if (value.advice == Value::Advice::keep || !value.producer->recomputable()) {
    input.hold(bytes);
  } else {
    input.claim();
  }
}

}  // namespace retape::detail
