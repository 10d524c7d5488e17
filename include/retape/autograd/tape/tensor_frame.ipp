#pragma once

#include <algorithm>
#include <string_view>
#include <utility>

#include "retape/autograd/tape/tensor_frame.hpp"

namespace retape::detail {

RETAPE_INLINE const Array& TensorFrame::form_of(int input) const {
  require(input >= 0 && input < input_count(), op, "there is no input ", input);
  return inputs[input].tensor.array;
}

RETAPE_INLINE bool TensorFrame::wants(int input) const {
  return form_of(input).type != nullptr && inputs[input].gradient_type != nullptr;
}

RETAPE_INLINE Variable TensorFrame::saved(Variable tensor, bool named, std::string_view kind,
                                          int position) const {
  if (named && tensor.value) tensor.array.storage = fetch(*tensor.value);
  require(named && tensor.array.defined(), op, "backward reads ", kind, " ", position,
          ", which `reads` does not name");
  return tensor;
}

RETAPE_INLINE Variable TensorFrame::input(int position) {
  if (form_of(position).type == nullptr) return {};
  return saved(inputs[position].tensor, reads.has_input(position), "input", position);
}

RETAPE_INLINE Variable TensorFrame::output(int position) {
  require(position >= 0 && position < output_count(), op, "there is no output ", position);
  outputs[position].was_read = true;
  Variable tensor = saved(outputs[position].tensor, reads.has_output(position), "output", position);
  return tensor.array.type->floating ? std::move(tensor) : Variable(std::move(tensor.array));
}

RETAPE_INLINE const Variable& TensorFrame::output_grad(int position) {
  require(position >= 0 && position < output_count(), op, "there is no output ", position);
  outputs[position].asked = true;
  return outputs[position].gradient;
}

RETAPE_INLINE void TensorFrame::give(int input, Variable term) {
  if (!wants(input) || !term.array.defined()) return;
  const Array& own = form_of(input);
  require(term.array.type->widened() == own.type->widened() &&
              (term.array.type->wide == nullptr || *term.array.type == *own.type),
          op, "input ", input, " is ", *own.type, " and was given a gradient of ",
          *term.array.type);
  require(term.shape() == own.shape(), op, "input ", input, " has shape ", own.shape(),
          " and was given a gradient of ", term.shape(), "; they must be equal");
  terms.emplace_back(input, std::move(term));
}

RETAPE_INLINE void TensorFrame::require_all_served() const {
  for (int i = 0; i < input_count(); ++i) {
    require(!wants(i) || std::ranges::count(terms, i, &std::pair<int, Variable>::first) > 0, op,
            "backward gave no gradient to input ", i, ", which needs one");
  }
}

RETAPE_INLINE void backward_by_ops(const Operation& operation, BackwardFrame& frame) {
  TensorFrame tensors{operation.name(), Reads::everything()};
  for (const BackwardFrame::Port& port : frame.inputs) {
    tensors.inputs.push_back(
        {Variable(Array(port.array)), port.gradient != nullptr ? &port.gradient->type() : nullptr});
  }
  for (const BackwardFrame::Port& port : frame.outputs) {
    tensors.outputs.push_back(
        {Variable(Array(port.array)), Variable(Array(port.gradient->total()))});
  }
  operation.differentiate(tensors);
  for (int k = 0; k < tensors.output_count(); ++k)
    frame.outputs[k].asked = tensors.outputs[k].asked;
  for (auto& [input, term] : tensors.terms) frame.give(input, std::move(term.array));
}

RETAPE_INLINE void refuse_ignored_gradient(std::string_view op, int output) {
  fail(op, "its differentiable_backward reads output ", output,
       ", so that output now has a gradient, which the op's backward ignores; add its term, or "
       "compute the value from the inputs");
}

}  // namespace retape::detail
