// How the tape and the sweep meet a memory budget. The budget itself is in budget/, and only a
// program that makes one compiles it.
#pragma once

#include <memory>

#include "retape/autograd/entry.hpp"
#include "retape/autograd/grad_mode.hpp"
#include "retape/core/allocation_hooks.hpp"

namespace retape::detail {

struct SweepPlan;

/// Keeps one sweep within the budget. It may replace the steps from `position` on.
class SweepSupervisor {
 public:
  SweepSupervisor() = default;
  SweepSupervisor(const SweepSupervisor&) = delete;
  SweepSupervisor& operator=(const SweepSupervisor&) = delete;
  virtual ~SweepSupervisor() = default;

  /// Whether the plan rests on a guess about some op, so that the sweep could still be refused.
  virtual bool tentative() const = 0;
  virtual void before_step(SweepPlan& plan) = 0;
  virtual void after_step(const SweepPlan& plan) = 0;
  virtual void finish() = 0;
};

class Budget : public AllocationGuard {
 public:
  /// Of every op that the thread records, in order.
  virtual void note(const std::shared_ptr<Entry>& entry) = 0;
  /// Gives the plan steps that fit, or throws.
  virtual std::unique_ptr<SweepSupervisor> fit(SweepPlan& plan, bool retain_graph) = 0;
};

/// A budget is the only kind of guard.
inline Budget* current_budget() { return static_cast<Budget*>(allocation_guard); }

/// For copies of weights on their way from or to a file, which no budget counts.
class [[nodiscard]] OutsideBudget {
  ScopedValue<AllocationGuard*> unguarded_{allocation_guard, nullptr};
};

/// Makes an input that backward does not read available to a replay: by a claim if it can be
/// recomputed, else by a pin. What comes from a swept tape is left alone, or a running sum of
/// losses would keep something of every step.
inline void secure_for_replay(Entry& entry, Operand& input, const std::shared_ptr<Storage>& bytes) {
  Value& value = *input.value;
  if (value.producer->swept || value.producer->follows_swept) {
    entry.follows_swept = true;
  } else if (value.advice == Value::Advice::keep || !value.producer->replayable()) {
    input.hold(bytes);
  } else {
    input.claim();
  }
}

}  // namespace retape::detail
