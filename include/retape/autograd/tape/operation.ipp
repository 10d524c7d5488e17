#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "retape/autograd/tape/operation.hpp"

namespace retape::detail {

RETAPE_INLINE void BackwardFrame::give(int input, Array term) {
  inputs[input].served = true;
  terms.emplace_back(input, std::move(term));
}

RETAPE_INLINE const Array& BackwardFrame::open_term(int input, const ArrayType& type) {
  Port& port = inputs[input];
  if (!port.open_term) {
    const GradientSum& total = *port.gradient;
    const bool at_home = total.home().defined() && !total.defined() && total.type() == type &&
                         !port.served && std::ranges::count(inputs, &total, &Port::gradient) == 1;
    port.open_term = terms.size();
    give(input, at_home ? total.home() : Array::allocate(type, port.array.shape(), total.kind()));
  }
  return terms[*port.open_term].second;
}

RETAPE_INLINE const Array& BackwardFrame::running_total(int input) {
  Port& port = inputs[input];
  port.served = true;
  return port.gradient->writable(port.array.shape());
}

RETAPE_INLINE const Array& BackwardFrame::output_gradient(int output, bool may_be_strided) {
  Port& port = outputs[output];
  port.asked = true;
  const Array& total = port.gradient->total();
  if (total.defined() && (may_be_strided || total.layout.is_contiguous())) return total;
  return port.gradient->writable(port.array.shape());
}

RETAPE_INLINE void BackwardFrame::imitate_backward(bool accepts_strides) {
  for (int k = 0; k < std::ssize(outputs); ++k) {
    if (outputs[k].array.type->floating) output_gradient(k, accepts_strides);
  }
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i].gradient != nullptr) open_term(i, *inputs[i].array.type);
  }
}

RETAPE_INLINE double element_count(std::span<const Operand> inputs) {
  double elements = 0;
  for (const Operand& input : inputs) elements += static_cast<double>(input.shape().numel());
  return elements;
}

RETAPE_INLINE Array allocate_output(std::string_view op, const ArrayType& type,
                                    const Shape& shape) {
  const AllocatingFor allocating(op);
  return Array::allocate(type, shape);
}

RETAPE_INLINE std::unique_ptr<Storage> allocate_workspace(const Operation& operation,
                                                          std::span<const Operand> inputs) {
  const std::size_t bytes = operation.workspace_bytes(inputs);
  if (bytes == 0) return nullptr;
  return std::make_unique<Storage>(inputs.front().array.type->allocator(), bytes);
}

}  // namespace retape::detail
