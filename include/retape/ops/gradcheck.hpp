// `gradcheck`, which compares a function's gradients with finite differences.
#pragma once

#include <cmath>
#include <concepts>
#include <ostream>
#include <string>
#include <vector>

#include "retape/core/random.hpp"
#include "retape/tensor/creation.hpp"
#include "retape/tensor/grad.hpp"

namespace retape {

struct GradcheckOptions {
  double eps = 1e-6;
  double atol = 1e-5;
  double rtol = 1e-3;
  /// With false, a mismatch makes `gradcheck` return false instead of throwing.
  bool raise_exception = true;
};

namespace detail {

/// Each input's Jacobian from the tape, as one row per output element.
template <DeviceTag Device>
std::vector<std::vector<double>> jacobians(const Tensor<double, Device>& output,
                                           const std::vector<Tensor<double, Device>>& inputs) {
  std::vector<Edge> targets;
  for (const auto& input : inputs) {
    if (input.requires_grad()) targets.push_back(variable_of(input).edge);
  }
  require(!targets.empty(), "gradcheck", "no input needs a gradient");

  const Edge root = variable_of(output).edge;
  std::vector<std::vector<double>> result(inputs.size());
  for (Index row = 0; row < output.numel(); ++row) {
    std::vector<double> seed(static_cast<std::size_t>(output.numel()));
    seed[row] = 1;
    const std::vector<Variable> found =
        gradients(root, variable_of(tensor<double, Device>(output.shape(), seed)), targets,
                  {.retain_graph = true});
    auto next = found.begin();
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      if (!inputs[k].requires_grad()) continue;
      const Array& gradient = (next++)->array;
      const std::vector<double> values =
          (gradient.defined() ? constant<double, Device>(gradient) : zeros_like(inputs[k]))
              .to_vector();
      result[k].insert(result[k].end(), values.begin(), values.end());
    }
  }
  return result;
}

}  // namespace detail

/// Compares the whole Jacobian of `function(inputs)` with central differences, for each input that
/// needs a gradient. Every call starts from the same state of the default generator.
template <DeviceTag Device = Cpu,
          std::invocable<const std::vector<Tensor<double, Device>>&> Function>
bool gradcheck(const Function& function, std::vector<Tensor<double, Device>> inputs,
               const GradcheckOptions& options = {}) {
  const auto evaluate = [&, start = default_generator()](const auto& arguments) {
    default_generator() = start;
    return Tensor<double, Device>(function(arguments));
  };
  for (auto& input : inputs) input = input.detach().requires_grad_(input.requires_grad());
  const auto analytic = detail::jacobians(evaluate(inputs), inputs);

  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (!inputs[k].requires_grad()) continue;
    const auto nudged = [&, values = inputs[k].to_vector()](Index element, double step) {
      const NoGrad no_grad;
      std::vector<double> changed = values;
      changed[element] += step;
      auto arguments = inputs;
      arguments[k] = tensor<double, Device>(inputs[k].shape(), changed);
      return evaluate(arguments).to_vector();
    };
    for (Index element = 0; element < inputs[k].numel(); ++element) {
      const std::vector<double> above = nudged(element, options.eps);
      const std::vector<double> below = nudged(element, -options.eps);
      for (Index row = 0; row < std::ssize(above); ++row) {
        const double expected = (above[row] - below[row]) / (2 * options.eps);
        const double actual = analytic[k][row * inputs[k].numel() + element];
        if (std::abs(actual - expected) <= options.atol + options.rtol * std::abs(expected))
          continue;
        require(!options.raise_exception, "gradcheck", "the derivative of output element ", row,
                " by element ", element, " of input ", k, " is ", actual,
                ", but finite differences give ", expected);
        return false;
      }
    }
  }
  return true;
}

}  // namespace retape
