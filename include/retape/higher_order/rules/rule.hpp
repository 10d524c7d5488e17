// A rule records the backward of one of the library's ops. It stands apart from the op, so that a
// program that never asks for `create_graph` does not compile it.
#pragma once

#include <typeindex>
#include <unordered_map>
#include <vector>

#include "retape/higher_order/ops/own_kernels.hpp"

namespace retape::detail::higher {

/// One entry's backward. Its first output has a gradient, unless it has several with gradients.
struct RecordedStep : TensorFrame {
  SharedOperation operation;

  /// The struct that the op was written as.
  template <class Op>
  const Op& as() const {
    return *static_cast<const Op*>(operation->identity().address);
  }

  std::vector<Form> output_forms() const {
    std::vector<Form> forms;
    for (const Output& output : outputs) forms.push_back(Form::of(output.tensor.array));
    return forms;
  }

  /// Null if the input wants no gradient.
  const ArrayType* gradient_type(int input) const { return inputs[input].gradient_type; }

  double cost() const {
    std::vector<Operand> operands;
    for (const Input& input : inputs) operands.emplace_back(input.tensor);
    return operation->cost(operands);
  }
};

/// A rule may leave out a gradient that is always zero.
using Rule = void (*)(RecordedStep& step);

/// By the type of the op. The entries are made before `main`.
inline std::unordered_map<std::type_index, Rule>& rules() {
  static std::unordered_map<std::type_index, Rule> all;
  return all;
}

}  // namespace retape::detail::higher
