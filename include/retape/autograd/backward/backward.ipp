#pragma once

#include <optional>
#include <span>
#include <vector>

#include "retape/autograd/backward/backward.hpp"
#include "retape/autograd/backward/backward_pass.hpp"

namespace retape::detail {

RETAPE_INLINE void backward(const Variable& root, const Array& seed,
                            const BackwardOptions& options) {
  require(root.tracked(), "backward", "the tensor of shape ", root.shape(),
          " is not on the tape: nothing behind it needs a gradient, or it was made under NoGrad");
  require(seed.shape() == root.shape(), "backward", "the seed has shape ", seed.shape(),
          " and the tensor ", root.shape(), "; they must be equal");
  BackwardPass({root.edge, seed}, std::nullopt, options).run();
}

RETAPE_INLINE std::vector<Array> gradients(const Seed& seed, std::span<const Edge> targets,
                                           const BackwardOptions& options) {
  BackwardPass pass(seed, targets, options);
  pass.run();
  std::vector<Array> results;
  for (const Edge& target : targets) results.push_back(pass.result(target));
  return results;
}

}  // namespace retape::detail
