// What the CPU backend gives in float, as plain numbers: its own headers cannot enter a .cu file.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "cuda/kernel_table.hpp"
#include "cuda/small_bert.hpp"
#include "ops/outcome.hpp"
#include "support/user_rules.hpp"

namespace cuda_tests {

/// With `second_order`, the function that runs is the row's recorded gradient.
op_tests::Outcome run_on_cpu(const std::string& row, const op_table::Shapes& shapes,
                             const std::vector<op_tests::Values>& inputs,
                             bool second_order = false);

History train_on_cpu(const Recipe& recipe);

/// Returns the weights after `user_rules::ten_steps` with Adagrad, Adafactor and Muon.
std::vector<std::vector<float>> follow_rules_on_cpu();

/// Steps a list with an AdamW that is made in a file without the GPU's backend, together with a
/// parameter on the host. All start at 1 with a gradient of 1. Returns the host's weight.
float step_beside_a_host_parameter(const rt::ParameterList& on_gpu);

template <class Device>
std::vector<std::vector<float>> follow_rules() {
  using user_rules::ten_steps;
  return {ten_steps<float, Device>(user_rules::Adagrad{.initial_accumulator_value = 0.25}, {37}),
          ten_steps<float, Device>(user_rules::Adafactor{}, {5, 7}),
          ten_steps<float, Device>(rt::optim::MuonOptions{.lr = 0.02}, {12, 5})};
}

/// Runs a row on the inputs' device, and on the CPU from the same rounded numbers.
template <class T, class D>
void check_against_cpu(const op_table::Row<T, D>& row, const op_tests::Tensors<T, D>& inputs,
                       double float_tolerance = 1e-5) {
  op_table::Shapes shapes;
  std::vector<op_tests::Values> values;
  for (const auto& input : inputs) {
    shapes.push_back(input.shape());
    values.push_back(op_tests::values_of(input));
  }
  // For 16 bits, twice the spacing of the numbers just above 1.
  const double tolerance = std::same_as<T, float>      ? float_tolerance
                           : std::same_as<T, rt::bf16> ? 0x1p-6
                                                       : 0x1p-9;
  op_tests::check_close(op_tests::run(row.function, inputs), run_on_cpu(row.name, shapes, values),
                        tolerance);
}

/// Does the same on the GPU for one row of kernel_table.hpp, with these shapes in place of its own.
template <class T, class D = rt::Cuda>
void check_shapes(const std::string& name, const op_table::Shapes& shapes,
                  double float_tolerance = 1e-5) {
  INFO(name, " on", op_tests::describe(shapes));
  const auto rows = op_table::large_rows<T, D>();
  const auto row = std::ranges::find(rows, name, &op_table::Row<T, D>::name);
  REQUIRE(row != rows.end());
  check_against_cpu(*row, row->inputs(shapes), float_tolerance);
}

}  // namespace cuda_tests
