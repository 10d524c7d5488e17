#pragma once

#include "retape/tensor/apply.hpp"

namespace retape::detail {

RETAPE_INLINE std::vector<Operand> room_for_inputs(std::size_t count) {
  std::vector<Operand> inputs;
  inputs.reserve(count);
  return inputs;
}

RETAPE_INLINE void add_input(std::vector<Operand>& inputs, Variable input) {
  inputs.emplace_back(std::move(input));
}

RETAPE_INLINE void prepare_inputs(std::string_view op, std::vector<Operand>& inputs,
                                  bool has_backward, bool accepts_strides) {
  require(has_backward || !will_record(inputs), op,
          "the op has no backward, but an input needs a gradient; detach it or use NoGrad");
  if (accepts_strides) return;
  for (Operand& input : inputs) {
    if (!input.array.layout.is_contiguous()) input = copy(input);
  }
}

RETAPE_INLINE void run_op(std::unique_ptr<const Operation> operation, std::vector<Operand>& inputs,
                          std::span<const OutputRequest> outputs, std::span<Variable> results) {
  const std::string_view op = operation->name();
  const auto allocate = [op](const OutputRequest& output) {
    check_sizes(*output.shape, op);
    return allocate_output(op, *output.type, *output.shape);
  };
  if (outputs.size() == 1) {  // most ops, which are spared the vector
    const Array array = allocate(outputs.front());
    return run(std::move(operation), std::move(inputs), {&array, 1}, results);
  }
  std::vector<Array> arrays(outputs.size());
  for (std::size_t k = 0; k < outputs.size(); ++k) arrays[k] = allocate(outputs[k]);
  run(std::move(operation), std::move(inputs), arrays, results);
}

}  // namespace retape::detail
