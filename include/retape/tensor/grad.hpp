// `grad`, which returns gradients instead of adding them to the leaves.
#pragma once

#include <concepts>
#include <initializer_list>
#include <vector>

#include "retape/tensor/parameter_list.hpp"
#include "retape/tensor/tensor.hpp"

namespace retape {

struct GradOptions {
  bool retain_graph = false;
  /// Records the backward pass, so that the gradients can be differentiated. It also keeps the
  /// saved values. The program must include <retape/higher_order.hpp>.
  bool create_graph = false;
  /// Gives an undefined tensor, instead of an error, for an input that the loss does not use, and
  /// for a frozen parameter.
  bool allow_unused = false;
};

namespace detail {

/// The tensors that a gradient is taken by.
struct GradInputs {
  GradInputs() = default;

  template <Floating T, DeviceTag Device>
  explicit GradInputs(const std::vector<Tensor<T, Device>>& tensors) {
    for (const Tensor<T, Device>& tensor : tensors) add(Access::variable(tensor));
  }

  /// The parameters' gradients must have the type `wide`.
  GradInputs(const ParameterList& parameters, const ArrayType& wide);

  void add(const Variable& tensor);

  /// The edges without those of frozen parameters.
  std::vector<Edge> targets() const;

  /// Spreads the targets' gradients over the inputs, and leaves the others undefined.
  std::vector<Variable> by_input(std::vector<Variable> of_targets) const;

  std::vector<Edge> edges;  ///< without a node for a frozen parameter
  std::vector<Shape> shapes;
};

std::vector<Variable> checked_gradients(const Variable& output, const Variable& seed,
                                        const GradInputs& inputs, const GradOptions& options);

template <Floating C, DeviceTag Device>
std::vector<Tensor<C, Device>> tensors_from(std::vector<Variable> variables) {
  std::vector<Tensor<C, Device>> tensors;
  tensors.reserve(variables.size());
  for (Variable& each : variables) tensors.push_back(Access::wrap<C, Device>(std::move(each)));
  return tensors;
}

template <FloatingTensor Loss>
TensorOf<Loss> unit_seed(const Loss& loss) {
  using T = ElementOf<Loss>;
  return constant<T, DeviceOf<Loss>>(scalar_seed<T, DeviceOf<Loss>>(loss.shape(), "grad"));
}

}  // namespace detail

/// The gradients by `inputs`, which may be leaves or intermediate results, starting from `seed` as
/// the gradient of `output`. No `.grad()` changes.
template <FloatingTensor Output, FloatingTensor Seed, Floating T = ElementOf<Output>,
          DeviceTag Device = DeviceOf<Output>>
std::vector<Tensor<Wide<T>, Device>> grad(const Output& output,
                                          const std::vector<Tensor<T, Device>>& inputs,
                                          const Seed& seed, const GradOptions& options = {}) {
  detail::check_same_type<Output, Seed>();
  return detail::tensors_from<Wide<T>, Device>(detail::checked_gradients(
      detail::variable_of(output), detail::variable_of(seed), detail::GradInputs(inputs), options));
}

/// The same by parameters, in the list's order. Their wide type and their device are the output's.
template <FloatingTensor Output, std::same_as<ParameterList> List, FloatingTensor Seed>
std::vector<Tensor<Wide<ElementOf<Output>>, DeviceOf<Output>>> grad(
    const Output& output, const List& parameters, const Seed& seed,
    const GradOptions& options = {}) {
  using C = Wide<ElementOf<Output>>;
  detail::check_same_type<Output, Seed>();
  return detail::tensors_from<C, DeviceOf<Output>>(detail::checked_gradients(
      detail::variable_of(output), detail::variable_of(seed),
      detail::GradInputs(parameters, detail::array_type<C, DeviceOf<Output>>), options));
}

/// A `loss` with a single element needs no seed.
template <FloatingTensor Loss, Floating T = ElementOf<Loss>, DeviceTag Device = DeviceOf<Loss>>
std::vector<Tensor<Wide<T>, Device>> grad(const Loss& loss,
                                          const std::vector<Tensor<T, Device>>& inputs,
                                          const GradOptions& options = {}) {
  return grad(loss, inputs, detail::unit_seed(loss), options);
}

template <FloatingTensor Loss, std::same_as<ParameterList> List>
auto grad(const Loss& loss, const List& parameters, const GradOptions& options = {}) {
  return grad(loss, parameters, detail::unit_seed(loss), options);
}

/// A braced list of 16-bit tensors, whose loss is fp32.
template <FloatingTensor Loss, detail::Half T, DeviceTag Device>
std::vector<Tensor<float, Device>> grad(const Loss& loss,
                                        std::initializer_list<Tensor<T, Device>> inputs,
                                        const GradOptions& options = {}) {
  return grad(loss, std::vector(inputs), options);
}

template <FloatingTensor Output, detail::Half T, DeviceTag Device, FloatingTensor Seed>
std::vector<Tensor<float, Device>> grad(const Output& output,
                                        std::initializer_list<Tensor<T, Device>> inputs,
                                        const Seed& seed, const GradOptions& options = {}) {
  return grad(output, std::vector(inputs), seed, options);
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/tensor/grad.ipp"
#endif
