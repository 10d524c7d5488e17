#pragma once

#include <optional>
#include <span>
#include <vector>

#include "retape/autograd/backward/backward.hpp"
#include "retape/autograd/backward/backward_pass.hpp"

namespace retape::detail {

inline const RecordedPasses& passes_for_create_graph() {
  require(recorded_passes != nullptr, "create_graph",
          "gradients of gradients need #include <retape/higher_order.hpp>");
  return *recorded_passes;
}

RETAPE_INLINE void backward(const Variable& root, const Variable& seed,
                            const BackwardOptions& options) {
  require(root.tracked(), "backward", "the tensor of shape ", root.shape(),
          " is not on the tape: nothing behind it needs a gradient, or it was made under NoGrad");
  require(seed.shape() == root.shape(), "backward", "the seed has shape ", seed.shape(),
          " and the tensor ", root.shape(), "; they must be equal");
  if (options.create_graph) return passes_for_create_graph().backward(root, seed);
  BackwardPass({root.edge, seed.array}, std::nullopt, options).run();
}

RETAPE_INLINE std::vector<Variable> gradients(const Edge& root, const Variable& seed,
                                              std::span<const Edge> targets,
                                              const BackwardOptions& options) {
  if (options.create_graph)
    return passes_for_create_graph().gradients({&root, 1}, {&seed, 1}, targets);
  BackwardPass pass({root, seed.array}, targets, options);
  pass.run();
  std::vector<Variable> results(targets.size());
  for (std::size_t k = 0; k < targets.size(); ++k) results[k].array = pass.result(targets[k]);
  return results;
}

}  // namespace retape::detail
