// Products of a loss's Hessian with vectors, for a model's parameters or for any tensors.
#pragma once

#include <algorithm>
#include <concepts>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/higher_order/joint_gradients.hpp"
#include "retape/tensor/grad.hpp"

namespace retape {

namespace detail::higher {

/// Checks that there is one vector for each of `shapes`, with that shape.
template <Floating T, DeviceTag Device>
std::vector<Variable> checked_vectors(const std::vector<Tensor<T, Device>>& vectors,
                                      std::span<const Shape> shapes, std::string_view op) {
  require(vectors.size() == shapes.size(), op, "there are ", shapes.size(), " inputs and ",
          vectors.size(), " vectors; there must be as many of each");
  std::vector<Variable> variables;
  for (const Tensor<T, Device>& vector : vectors) {
    const Shape& shape = shapes[variables.size()];
    require(vector.defined(), op, "vector ", variables.size(),
            " is undefined; give zeros for an input that does not move");
    require(vector.shape() == shape, op, "vector ", variables.size(), " has shape ", vector.shape(),
            " and its input ", shape, "; they must be equal");
    variables.push_back(variable_of(vector));
  }
  return variables;
}

/// Gives zeros in place of the gradients that are undefined.
template <Floating C, DeviceTag Device>
std::vector<Tensor<C, Device>> or_zeros(std::vector<Variable> gradients,
                                        std::span<const Shape> shapes) {
  for (std::size_t k = 0; k < gradients.size(); ++k) {
    if (!gradients[k].array.defined())
      gradients[k].array = Array::zeros(array_type<C, Device>, shapes[k]);
  }
  return tensors_from<C, Device>(std::move(gradients));
}

}  // namespace detail::higher

/// Records a loss's backward pass once. Each product with a vector is then one more backward pass,
/// as conjugate gradients and Lanczos's method need. C is the wide type of the inputs. An input
/// that the loss does not use, and a frozen parameter, have a gradient and products of zeros.
template <Floating C, DeviceTag Device = Cpu>
class HessianProduct {
 public:
  using Tensors = std::vector<Tensor<C, Device>>;

  template <FloatingTensor Loss, Floating T = ElementOf<Loss>>
    requires std::same_as<Wide<T>, C>
  HessianProduct(const Loss& loss, const std::vector<Tensor<T, Device>>& inputs)
      : inputs_(inputs), gradients_(record(loss, true)) {}

  template <FloatingTensor Loss, std::same_as<ParameterList> List>
  HessianProduct(const Loss& loss, const List& parameters)
      : inputs_(parameters, detail::array_type<C, Device>), gradients_(record(loss, false)) {}

  /// The loss's gradients, which are on the tape.
  const Tensors& gradients() const { return gradients_; }

  /// The vector has one tensor for each input. With `create_graph`, the product is on the tape.
  Tensors operator()(const Tensors& vector, bool create_graph = false) const& {
    return multiply(gradients_, vector, {.retain_graph = true, .create_graph = create_graph});
  }

  /// The last product, which frees the tape as it goes and so needs less memory.
  Tensors operator()(const Tensors& vector, bool create_graph = false) && {
    return multiply(std::move(gradients_), vector, {.create_graph = create_graph});
  }

 private:
  template <FloatingTensor Loss>
  Tensors record(const Loss& loss, bool may_use_none) const {
    std::vector<detail::Variable> gradients = detail::checked_gradients(
        detail::variable_of(loss), detail::variable_of(detail::unit_seed(loss)), inputs_,
        {.create_graph = true, .allow_unused = true});
    const auto is_used = [](const detail::Variable& gradient) { return gradient.array.defined(); };
    require(may_use_none || std::ranges::any_of(gradients, is_used), "hvp",
            "the loss depends on none of the parameters; they were frozen or substituted in its "
            "forward pass");
    return detail::higher::or_zeros<C, Device>(std::move(gradients), inputs_.shapes);
  }

  Tensors multiply(Tensors gradients, const Tensors& vector, const BackwardOptions& options) const {
    const auto seeds = detail::higher::checked_vectors(vector, inputs_.shapes, "hvp");
    require(gradients.size() == seeds.size(), "hvp", "the HessianProduct was moved from");
    std::vector<detail::Variable> roots;
    for (const Tensor<C, Device>& gradient : gradients)
      roots.push_back(detail::variable_of(gradient));
    gradients.clear();
    return detail::higher::or_zeros<C, Device>(
        inputs_.by_input(
            detail::higher::joint_gradients(std::move(roots), seeds, inputs_.targets(), options)),
        inputs_.shapes);
  }

  detail::GradInputs inputs_;
  Tensors gradients_;
};

template <FloatingTensor Loss, Floating T = ElementOf<Loss>>
HessianProduct(const Loss&, const std::vector<Tensor<T, DeviceOf<Loss>>>&)
    -> HessianProduct<Wide<T>, DeviceOf<Loss>>;

template <FloatingTensor Loss, std::same_as<ParameterList> List>
HessianProduct(const Loss&, const List&) -> HessianProduct<Wide<ElementOf<Loss>>, DeviceOf<Loss>>;

/// One product of the loss's Hessian by the parameters with a vector. Like `backward`, it frees the
/// tape.
template <FloatingTensor Loss>
auto hvp(const Loss& loss, const ParameterList& parameters,
         const std::vector<Tensor<Wide<ElementOf<Loss>>, DeviceOf<Loss>>>& vector) {
  return HessianProduct<Wide<ElementOf<Loss>>, DeviceOf<Loss>>(loss, parameters)(vector);
}

}  // namespace retape
