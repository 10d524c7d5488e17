// Runs an op's own forward or backward on arrays, off the tape. A recorded backward pass thus gets
// the speed of the fused kernels, in the op's own element type.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "retape/higher_order/ops/basic.hpp"

namespace retape::detail::higher {

using SharedOperation = std::shared_ptr<const Operation>;

inline std::vector<Array> arrays_of(std::span<const Operand> operands) {
  std::vector<Array> arrays;
  for (const Operand& operand : operands) arrays.push_back(operand.array);
  return arrays;
}

inline std::vector<Operand> operands_of(std::span<const Array> arrays) {
  std::vector<Operand> operands;
  for (const Array& array : arrays) operands.emplace_back(Variable(Array(array)));
  return operands;
}

/// For an op that does not accept strides.
inline void make_contiguous(std::vector<Array>& arrays) {
  for (Array& array : arrays) {
    if (array.defined()) array = array.contiguous();
  }
}

/// What an op's backward is given. An array that it does not read needs no bytes.
struct BackwardArrays {
  std::vector<Array> inputs;
  std::vector<Array> outputs;
  std::vector<Array> output_grads;  ///< undefined, or left out at the end, for zeros
  std::vector<Array> input_grads;   ///< to write to; undefined for an input that wants none
};

inline void run_backward(const Operation& operation, const BackwardArrays& arrays) {
  std::vector<GradientSum> totals(arrays.inputs.size() + arrays.outputs.size());
  auto total = totals.begin();
  BackwardFrame frame;
  for (std::size_t i = 0; i < arrays.inputs.size(); ++i, ++total) {
    const Array& target = arrays.input_grads[i];
    if (target.defined()) {
      *total = GradientSum(*target.type, MemoryKind::activation);
      total->set_home(target);
    }
    frame.inputs.push_back({arrays.inputs[i], target.defined() ? &*total : nullptr});
  }
  for (std::size_t k = 0; k < arrays.outputs.size(); ++k, ++total) {
    *total = GradientSum(*arrays.outputs[k].type, MemoryKind::activation);
    if (k < arrays.output_grads.size() && arrays.output_grads[k].defined())
      total->add(arrays.output_grads[k]);
    frame.outputs.push_back({arrays.outputs[k], &*total});
  }
  operation.backward(frame);
  for (auto& [input, term] : frame.terms) frame.inputs[input].gradient->add(std::move(term));
}

}  // namespace retape::detail::higher
