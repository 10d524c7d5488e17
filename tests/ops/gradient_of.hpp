// A function's recorded gradient as a function of its own, which any check of a function can take.
#pragma once

#include <vector>

#include <retape/higher_order.hpp>

#include "ops/outcome.hpp"

namespace op_tests {

/// The gradients by all inputs that need one, in a row. The seed depends on the output, so that
/// even a linear op has a second derivative.
template <class T, class D, class Function>
rt::Tensor<rt::Wide<T>, D> recorded_gradient(const Function& function,
                                             const Tensors<T, D>& inputs) {
  using C = rt::Wide<T>;
  Tensors<T, D> wanted;
  for (const auto& input : inputs) {
    if (input.requires_grad()) wanted.push_back(input);
  }
  const rt::Tensor<C, D> output = function(inputs);
  const rt::Tensor<C, D> seed =
      rt::sin(output * 0.25) + op_table::numbers<C, D>(output.shape(), op_table::weight_stream);
  Tensors<C, D> parts = rt::grad(output, wanted, seed, {.create_graph = true});
  for (auto& part : parts) part = part.flatten();
  return rt::concat(parts);
}

/// A constant gradient is not on the tape, so this adds a term that is.
template <class T, class D>
auto gradient_of(const op_table::Row<T, D>& row) {
  return [function = row.function](const Tensors<T, D>& inputs) {
    rt::Tensor<rt::Wide<T>, D> gradient = recorded_gradient(function, inputs);
    for (const auto& input : inputs)
      gradient = gradient + rt::cast<rt::Wide<T>>(rt::sum(input)) * 0;
    return gradient;
  };
}

}  // namespace op_tests
