// Computes the exact peak memory of a list of steps before any of them runs.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "retape/autograd/budget/rehearsal.hpp"
#include "retape/autograd/budget/simulated_tape.hpp"
#include "retape/autograd/budget/tape_model.hpp"

namespace retape::detail::budget {

/// The steps of a backward pass, and the values that the tape drops before the first of them.
struct Proposal {
  std::vector<Step> steps;
  std::vector<bool> dropped;          ///< by `Value::slot`; empty for none
  std::vector<Value*> foreign_drops;  ///< values to drop that are not in the pass's graph
};

struct Forecast {
  std::size_t peak = 0;
  std::size_t gradients_at_peak = 0;  ///< scratch included
};

inline Forecast forecast(const BackwardPlan& plan, const Proposal& proposal,
                         std::span<const Footprint> footprints, const CachingAllocator& device) {
  const Lifetimes lifetimes(plan.graph, proposal.steps, proposal.dropped);
  SimulatedTape tape(plan.graph, device);
  std::size_t level = device.thread_bytes();
  Forecast result{level, 0};
  std::vector<const Value*> taken_from_tape(plan.graph.value_count());
  std::vector<std::size_t> recomputed(plan.graph.value_count());
  for (const Value* value : lifetimes.taken_from_tape())
    tape.add_pass_reference(*(taken_from_tape[value->slot] = value));
  for (const Value* value : proposal.foreign_drops) level -= value->bytes();
  for (const std::shared_ptr<Entry>& entry : plan.graph.entries()) {
    for (const Value& value : entry->outputs) {
      if (!proposal.dropped.empty() && proposal.dropped[value.slot]) {
        level -= tape.drop(value);
      }
    }
  }

  std::size_t gradients = 0;
  const auto reach = [&](std::size_t values, std::size_t others) {
    if (values + others > result.peak) result = {values + others, others};
  };
  for (std::size_t position = 0; position < proposal.steps.size(); ++position) {
    const Step& step = proposal.steps[position];
    std::size_t unwanted = 0;
    step.for_each_write([&](const Value& output) {
      const std::size_t bytes = lives_on(output, device) ? output.bytes() : 0;
      (lifetimes.stays_on_tape(output) ? unwanted : level) += bytes;
      recomputed[output.slot] = lifetimes.stays_on_tape(output) ? 0 : bytes;
    });
    if (step.kind == Step::Kind::backward) {
      reach(level, footprints[step.entry->slot].peak);
      gradients = footprints[step.entry->slot].after;
      if (!plan.retain_graph) level -= tape.finish(*step.entry);
    } else {
      reach(level, gradients + unwanted + step.scratch_bytes());
    }
    for (const std::size_t slot : lifetimes.freed_after(position)) {
      const Value* value = std::exchange(taken_from_tape[slot], nullptr);
      level -= value != nullptr ? tape.release_for_pass(*value) : recomputed[slot];
    }
  }
  return result;
}

}  // namespace retape::detail::budget
