// Runs a function forward and backward, and compares what two such runs gave.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include <retape/frontend.hpp>

#include "support/op_table_row.hpp"

namespace op_tests {

using Values = std::vector<double>;

template <class T, class D = rt::Cpu>
using Tensors = std::vector<rt::Tensor<T, D>>;

template <rt::TensorLike X>
Values values_of(const X& x) {
  Values values;
  for (const rt::ElementOf<X> value : x.to_vector()) {
    values.push_back(rt::detail::convert<double>(value));
  }
  return values;
}

/// A function's output, and the gradients of a weighted sum of it, if it is on the tape.
struct Outcome {
  rt::Shape shape;
  Values output;
  std::vector<Values> gradients;
};

template <class T, class D>
Tensors<T, D> tracked(Tensors<T, D> inputs) {
  for (auto& input : inputs) input = input.detach().requires_grad_();
  return inputs;
}

/// Every run starts from the same state of the generator.
template <class T, class D = rt::Cpu, class Function>
Outcome run(const Function& function, Tensors<T, D> inputs) {
  inputs = tracked(std::move(inputs));
  rt::manual_seed(7);
  const rt::Tensor output = function(inputs);
  Outcome outcome{output.shape(), values_of(output), {}};
  if (!output.requires_grad()) return outcome;
  using Out = rt::ElementOf<decltype(output)>;
  output.backward(op_table::numbers<Out, D>(output.shape(), op_table::weight_stream));
  for (const auto& input : inputs) outcome.gradients.push_back(values_of(input.grad()));
  return outcome;
}

/// The largest difference, relative to the largest expected magnitude or to `floor`. It is infinite
/// if the sizes differ or either side has a NaN.
inline double error(const Values& actual, const Values& expected, double floor = 1) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size()) return infinity;
  double worst = 0;
  double scale = floor;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double difference = actual[i] == expected[i] ? 0 : std::abs(actual[i] - expected[i]);
    if (!std::isfinite(difference)) return infinity;
    worst = std::max(worst, difference);
    if (std::isfinite(expected[i])) scale = std::max(scale, std::abs(expected[i]));
  }
  return worst == 0 ? 0 : worst / scale;
}

inline void check_close(const Outcome& actual, const Outcome& expected, double tolerance,
                        double floor = 1) {
  CHECK(actual.shape == expected.shape);
  CHECK(error(actual.output, expected.output, floor) <= tolerance);
  REQUIRE(actual.gradients.size() == expected.gradients.size());
  for (std::size_t input = 0; input < actual.gradients.size(); ++input) {
    CAPTURE(input);
    CHECK(error(actual.gradients[input], expected.gradients[input], floor) <= tolerance);
  }
}

/// A budget's rehearsal must take what the real backward takes, and touch no element.
template <class T, class D, class Function>
void check_forecast(const Function& function, const Tensors<T, D>& inputs) {
  const rt::MemoryBudget budget(rt::MemoryBudget::unlimited);
  const rt::Tensor output = function(inputs);
  if (!output.requires_grad() || output.numel() == 0) return;
  using Out = rt::ElementOf<decltype(output)>;
  const auto seed = op_table::numbers<Out, D>(output.shape(), op_table::weight_stream);
  rt::reset_peak_memory_stats<D>();
  output.backward(seed);
  CHECK(budget.report().planned_backward_bytes == rt::memory_stats<D>().peak_activation_bytes);
}

template <class To, class From>
Tensors<To> cast_all(const Tensors<From>& tensors) {
  Tensors<To> result;
  for (const auto& tensor : tensors) result.push_back(rt::cast<To>(tensor));
  return result;
}

inline std::string describe(const op_table::Shapes& shapes) {
  std::ostringstream text;
  for (const rt::Shape& shape : shapes) text << ' ' << shape;
  return text.str();
}

}  // namespace op_tests
