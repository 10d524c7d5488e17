// `grad`, which returns gradients instead of adding them to the leaves.
#pragma once

#include <initializer_list>
#include <vector>

#include "retape/tensor/tensor.hpp"

namespace retape {

struct GradOptions {
  bool retain_graph = false;
  /// Gradients of gradients are not supported: `true` throws.
  bool create_graph = false;
  /// Gives an undefined tensor, instead of an error, for an input that the loss does not use.
  bool allow_unused = false;
};

/// The gradients of a single-element `loss` by `inputs`, which may be leaves or intermediate
/// results. No `.grad()` changes.
template <FloatingTensor Loss, Floating T = ElementOf<Loss>, DeviceTag Device = DeviceOf<Loss>>
std::vector<Tensor<Wide<T>, Device>> grad(const Loss& loss,
                                          const std::vector<Tensor<T, Device>>& inputs,
                                          const GradOptions& options = {}) {
  const detail::Variable root = detail::variable_of(loss);
  require(root.tracked(), "grad", "the loss is not on the tape");
  std::vector<detail::Edge> targets;
  for (const Tensor<T, Device>& input : inputs) {
    require(input.requires_grad(), "grad", "input ", targets.size(), " is not on the tape");
    targets.push_back(detail::variable_of(input).edge);
  }

  const detail::Seed seed{
      root.edge, detail::scalar_seed<ElementOf<Loss>, DeviceOf<Loss>>(root.shape(), "grad")};
  std::vector<Tensor<Wide<T>, Device>> gradients;
  for (const detail::Array& gradient :
       detail::gradients(seed, targets, {options.retain_graph, options.create_graph})) {
    require(options.allow_unused || gradient.defined(), "grad",
            "the loss does not depend on input ", gradients.size(), "; see allow_unused");
    gradients.push_back(detail::constant<Wide<T>, Device>(gradient));
  }
  return gradients;
}

/// A braced list of 16-bit tensors, whose loss is fp32.
template <FloatingTensor Loss, detail::Half T, DeviceTag Device>
std::vector<Tensor<float, Device>> grad(const Loss& loss,
                                        std::initializer_list<Tensor<T, Device>> inputs,
                                        const GradOptions& options = {}) {
  return grad(loss, std::vector(inputs), options);
}

}  // namespace retape
