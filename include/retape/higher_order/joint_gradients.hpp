// The gradients of several tensors together, each with a seed of its own, in one backward pass.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/autograd/backward/backward.hpp"
#include "retape/tensor/views.hpp"

namespace retape::detail::higher {

/// An empty root for an ordinary pass, which gives each of its inputs its seed.
class SeedAll final : public ViewOperation {
 public:
  explicit SeedAll(std::vector<Array> seeds) : seeds_(std::move(seeds)) {}

  std::string_view name() const override { return "seeds"; }

  void backward(BackwardFrame& frame) const override {
    for (int i = 0; i < std::ssize(seeds_); ++i) {
      if (frame.inputs[i].gradient != nullptr) frame.give(i, seeds_[i]);
    }
  }

 private:
  std::vector<Array> seeds_;
};

/// Roots that are not on the tape, and those with an undefined seed, count as constants. The result
/// is undefined for a target that no other root depends on.
inline std::vector<Variable> joint_gradients(std::vector<Variable> roots,
                                             std::span<const Variable> seeds,
                                             std::span<const Edge> targets,
                                             const BackwardOptions& options) {
  std::vector<Operand> links;
  std::vector<Edge> edges;
  std::vector<Variable> used;
  std::vector<Array> arrays;
  for (std::size_t k = 0; k < roots.size(); ++k) {
    const Variable root = std::move(roots[k]);  // so that the pass can free its bytes
    if (!root.tracked() || !seeds[k].array.defined()) continue;
    links.emplace_back(Variable({nullptr, root.array.layout, root.array.type}, root.edge, nullptr));
    edges.push_back(root.edge);
    used.push_back(seeds[k]);
    arrays.push_back(seeds[k].array);
  }
  if (used.empty()) return std::vector<Variable>(targets.size());
  if (options.create_graph) return recorded_passes->gradients(edges, used, targets);

  const Variable nothing(Array::allocate(*arrays.front().type, {0}));
  const auto entry = make_entry(std::make_unique<SeedAll>(std::move(arrays)), std::move(links),
                                {&nothing.array, 1}, current_origin());
  return gradients({entry}, nothing, targets, options);
}

/// A tensor with the value of `x`, which only the ops that follow use. A gradient by it is thus a
/// partial derivative. It is a view of `x` if `stays_on_tape`, and otherwise a new leaf.
inline Variable fresh_input(const Variable& x, bool stays_on_tape) {
  if (stays_on_tape && x.tracked()) return reshape(x, x.shape());
  return {x.array, {make_leaf(*x.array.type, x.shape())}, nullptr};
}

}  // namespace retape::detail::higher
