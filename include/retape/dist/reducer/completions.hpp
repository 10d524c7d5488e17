#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <vector>

#include "retape/autograd/backward/backward_plan.hpp"
#include "retape/dist/reducer/replicas.hpp"

namespace retape::detail {

/// The moment in a sweep at which a parameter has its last term, or a collective has run.
struct Completion {
  static constexpr std::size_t collective = std::numeric_limits<std::size_t>::max();

  std::size_t subject;     ///< a position in Replicas, or `collective`
  std::size_t steps_done;  ///< 0 for a parameter that is the loss itself
};

/// In the order in which they happen, which recomputation does not change.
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
  // Going back from the end, the first term met is a parameter's last.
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
