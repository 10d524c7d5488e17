// Finds the step of a backward pass after which each parameter has its whole gradient.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <vector>

#include "retape/autograd/backward/backward_plan.hpp"
#include "retape/dist/reducer/replicas.hpp"

namespace retape::detail {

/// The point in a backward pass at which a parameter's gradient is complete, or a collective has
/// run.
struct Completion {
  static constexpr std::size_t collective = std::numeric_limits<std::size_t>::max();

  std::size_t subject;     ///< a position in Replicas, or `collective`
  std::size_t steps_done;  ///< 0 for a parameter that is the loss itself
};

/// Returns the completions of a pass in the order in which they happen. Recomputation does not
/// change that order.
inline std::vector<Completion> completions_of(const BackwardPlan& plan, const Replicas& replicas) {
  std::vector<Completion> completions;
  std::vector<bool> complete(replicas.size());
  const auto meet = [&](const Leaf* leaf, std::size_t steps_done) {
    if (leaf == nullptr || !leaf->trainable) return;
    const std::optional<std::size_t> position = replicas.position_of(leaf);
    if (!position || complete[*position]) return;
    complete[*position] = true;
    completions.push_back({*position, steps_done});
  };
  // The scan runs from the last step, so the first term that it finds for a parameter is its last.
  for (std::size_t done = plan.steps.size(); done > 0; --done) {
    const Step& step = plan.steps[done - 1];
    if (step.kind != Step::Kind::backward) continue;
    for (const Operand& input : step.entry->inputs) meet(input.edge.leaf(), done);
    if (step.entry->operation->is_collective()) {
      completions.push_back({Completion::collective, done});
    }
  }
  for (const Leaf* leaf : plan.graph.leaves()) meet(leaf, 0);
  std::ranges::reverse(completions);
  return completions;
}

}  // namespace retape::detail
