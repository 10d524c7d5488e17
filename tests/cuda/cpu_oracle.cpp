#include "cuda/cpu_oracle.hpp"

#include <algorithm>

#include <retape/retape.hpp>

#include "cuda/kernel_table.hpp"
#include "ops/gradient_of.hpp"
#include "support/op_table.hpp"

op_tests::Outcome cuda_tests::run_on_cpu(const std::string& row, const op_table::Shapes& shapes,
                                         const std::vector<op_tests::Values>& inputs,
                                         bool second_order) {
  static const auto small = op_table::all_rows<float>();
  static const auto large = op_table::large_rows<float, rt::Cpu>();
  const auto& rows = row.starts_with("large/") ? large : small;
  const auto found = std::ranges::find(rows, row, &op_table::Row<float>::name);
  REQUIRE(found != rows.end());
  op_tests::Tensors<float> tensors;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    tensors.push_back(rt::tensor<float>(shapes[k], inputs[k]));
  }
  if (second_order) return op_tests::run(op_tests::gradient_of(*found), tensors);
  return op_tests::run(found->function, tensors);
}

cuda_tests::History cuda_tests::train_on_cpu(const Recipe& recipe) {
  return train<float, rt::Cpu>(recipe);
}

std::vector<std::vector<float>> cuda_tests::follow_rules_on_cpu() {
  return follow_rules<rt::Cpu>();
}

float cuda_tests::step_beside_a_host_parameter(const rt::ParameterList& on_gpu) {
  const rt::Parameter<float> weight(rt::ones<float>({}));
  weight.backward();
  rt::optim::AdamW(on_gpu + rt::ParameterList{weight}, {.lr = 0.25, .weight_decay = 0}).step();
  return weight.item();
}
