// Compares a fused op with the same function composed of simple ops, in double.
#pragma once

#include <doctest/doctest.h>

#include <concepts>

#include <retape/retape.hpp>

#include "ops/outcome.hpp"
#include "support/bf16_units.hpp"
#include "support/threads.hpp"

namespace op_tests {

using retape::testing::ScopedThreads;

template <class T>
Tensors<T> normal_inputs(const op_table::Shapes& shapes) {
  rt::Generator generator(11);
  Tensors<T> inputs;
  for (const rt::Shape& shape : shapes) inputs.push_back(rt::randn<T>(shape, &generator));
  return inputs;
}

/// A 16-bit op rounds its result, the gradient that it is given, and what it passes between
/// products.
template <class T>
inline constexpr double twin_tolerance = std::same_as<T, double>     ? 1e-12
                                         : std::same_as<T, float>    ? 1e-5
                                         : std::same_as<T, rt::fp16> ? 0x1p-9
                                                                     : 0x1p-6;

/// On one thread and on three, which divide few sizes evenly.
template <class T, class Fused, class Composed>
void check_twins(const op_table::Shapes& shapes, const Fused& fused, const Composed& composed,
                 double floor = 1e-3) {
  INFO("inputs of", describe(shapes));
  const Tensors<T> inputs = normal_inputs<T>(shapes);
  const Outcome expected = [&] {
    const ScopedThreads one(1);
    return run(composed, cast_all<double>(inputs));
  }();
  REQUIRE(expected.gradients.size() == shapes.size());
  for (const int count : {1, 3}) {
    CAPTURE(count);
    const ScopedThreads threads(count);
    rt::testing::for_each_kernel<T>(
        [&] { check_close(run(fused, inputs), expected, twin_tolerance<T>, floor); });
  }
}

}  // namespace op_tests
