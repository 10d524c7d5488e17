#pragma once

#include <string>
#include <utility>
#include <vector>

#include "retape/tensor/grad.hpp"

namespace retape::detail {

RETAPE_INLINE GradInputs::GradInputs(const ParameterList& parameters, const ArrayType& wide) {
  for (const AnyParameter& parameter : parameters) {
    const std::shared_ptr<ParameterState>& state = Access::state(parameter);
    require(state->gradient.type() == wide, "grad", "the gradient of ", state->description(),
            " is ", state->gradient.type(), ", but the loss's type is ", wide,
            "; pass such parameters as tensors, in a call of their own");
    edges.push_back({state->trainable ? state : nullptr, 0, state->version});
    shapes.push_back(state->shape);
  }
}

RETAPE_INLINE void GradInputs::add(const Variable& tensor) {
  require(tensor.tracked(), "grad", "input ", edges.size(), " is not on the tape");
  edges.push_back(tensor.edge);
  shapes.push_back(tensor.shape());
}

RETAPE_INLINE std::vector<Edge> GradInputs::targets() const {
  std::vector<Edge> tracked = edges;
  std::erase_if(tracked, [](const Edge& edge) { return !edge.node; });
  return tracked;
}

RETAPE_INLINE std::vector<Variable> GradInputs::by_input(std::vector<Variable> of_targets) const {
  std::vector<Variable> results(edges.size());
  for (std::size_t k = 0, next = 0; k < edges.size(); ++k) {
    if (edges[k].node) results[k] = std::move(of_targets[next++]);
  }
  return results;
}

RETAPE_INLINE std::vector<Variable> checked_gradients(const Variable& output, const Variable& seed,
                                                      const GradInputs& inputs,
                                                      const GradOptions& options) {
  require(output.tracked(), "grad", "the loss is not on the tape; ",
          grad_enabled ? "if it is a gradient, it is constant or was taken without create_graph"
                       : "nothing is recorded under NoGrad or in an evaluation, unless an "
                         "EnableGrad is in scope");
  require(seed.shape() == output.shape(), "grad", "the seed has shape ", seed.shape(),
          " and the output ", output.shape(), "; they must be equal");
  for (std::size_t k = 0; k < inputs.edges.size(); ++k) {
    require(inputs.edges[k].node || options.allow_unused, "grad", "parameter ", k,
            " of the list is frozen; leave it out with `filter`, or see allow_unused");
  }
  std::vector<Variable> results = inputs.by_input(
      gradients(output.edge, seed, inputs.targets(), {options.retain_graph, options.create_graph}));
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (options.allow_unused || results[k].array.defined()) continue;
    const Leaf* const leaf = inputs.edges[k].leaf();
    fail("grad", "the loss does not depend on input ", k,
         leaf != nullptr && leaf->name ? join(", ", leaf->description()) : "",
         "; see allow_unused");
  }
  return results;
}

}  // namespace retape::detail
