// `gradgradcheck`, which compares a function's second derivatives with finite differences.
#pragma once

#include <cmath>
#include <concepts>
#include <vector>

#include "retape/higher_order/hessian_product.hpp"
#include "retape/ops/concat.hpp"
#include "retape/ops/gradcheck.hpp"
#include "retape/tensor/random.hpp"

namespace retape {

/// Records the gradients of `function(inputs)` for a random seed, and compares them with those of
/// an ordinary backward pass. It then runs `gradcheck` on them, as a function of the inputs and of
/// the seed, which its messages count as one more input.
template <DeviceTag Device = Cpu,
          std::invocable<const std::vector<Tensor<double, Device>>&> Function>
bool gradgradcheck(const Function& function, std::vector<Tensor<double, Device>> inputs,
                   const GradcheckOptions& options = {}) {
  using Tensors = std::vector<Tensor<double, Device>>;
  const Generator start = default_generator();
  std::vector<std::size_t> tracked;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (inputs[k].requires_grad()) tracked.push_back(k);
    inputs[k] = inputs[k].detach().requires_grad_(inputs[k].requires_grad());
  }
  require(!tracked.empty(), "gradgradcheck", "no input needs a gradient");

  const auto gradients = [&](Tensors arguments, bool create_graph) {
    const detail::ScopedValue recording(detail::grad_enabled, true);
    default_generator() = start;
    const std::vector<detail::Variable> seed(1, detail::variable_of(arguments.back()));
    arguments.pop_back();
    detail::GradInputs targets;
    for (const std::size_t k : tracked)
      targets.add(detail::variable_of(arguments[k].requires_grad_()));
    const std::vector<detail::Variable> output(
        1, detail::variable_of(Tensor<double, Device>(function(arguments))));
    Tensors parts = detail::higher::or_zeros<double, Device>(
        detail::higher::joint_gradients(output, seed, targets.edges, {true, create_graph}),
        targets.shapes);
    for (Tensor<double, Device>& part : parts) part = part.flatten();
    return concat(parts);
  };

  Generator seeds(0);
  inputs.push_back(randn<double, Device>(function(inputs).shape(), &seeds).requires_grad_());
  const std::vector<double> plain = gradients(inputs, false).to_vector();
  const std::vector<double> recorded = gradients(inputs, true).to_vector();
  for (std::size_t i = 0; i < plain.size(); ++i) {
    if (std::abs(recorded[i] - plain[i]) <= options.atol + options.rtol * std::abs(plain[i]))
      continue;
    require(!options.raise_exception, "gradgradcheck", "element ", i, " of the gradients is ",
            recorded[i], " with create_graph, but ", plain[i], " without");
    return false;
  }
  return gradcheck<Device>([&](const Tensors& arguments) { return gradients(arguments, true); },
                           inputs, options);
}

}  // namespace retape
