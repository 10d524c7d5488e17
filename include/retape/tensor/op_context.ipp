#pragma once

#include <algorithm>

#include "retape/core/task_thread.hpp"
#include "retape/tensor/op_context.hpp"

namespace retape {

RETAPE_INLINE const Shape& InputShapes::operator[](int input) const {
  require(has(input), op_, "input ", input, " is undefined");
  return inputs_[input].shape();
}

namespace detail {

template <class Ports>
auto& port_at(Ports& ports, int position, std::string_view op, std::string_view kind) {
  require(position >= 0 && position < std::ssize(ports), op, "there is no ", kind, " ", position);
  return ports[position];
}

RETAPE_INLINE void check_accessed_type(const Array& array, const ArrayType& type,
                                       std::string_view op) {
  if (array.type != nullptr && *array.type != type) {
    fail(op, "a tensor of ", *array.type, " was accessed as ", type);
  }
}

RETAPE_INLINE void check_saved(const Array& array, const ArrayType& type, std::string_view op,
                               std::string_view kind, int position) {
  require(array.defined() || array.type == nullptr, op, "backward reads ", kind, " ", position,
          ", which `reads` does not name");
  check_accessed_type(array, type, op);
}

/// Asking for a gradient changes the pass, so threads would race for it.
inline void refuse_gradients_in_tasks() {
  refuse_inside_task("ask its pass for a gradient", "take the pointers before the loop");
}

RETAPE_INLINE const Shape& UntypedForward::input_shape(int input) const {
  return port_at(inputs_, input, op_, "input").shape();
}

RETAPE_INLINE const Shape& UntypedForward::output_shape(int output) const {
  return port_at(outputs_, output, op_, "output").shape();
}

RETAPE_INLINE const Array& UntypedForward::input_array(int input, const ArrayType& type) const {
  const Array& array = port_at(inputs_, input, op_, "input").array;
  check_accessed_type(array, type, op_);
  return array;
}

RETAPE_INLINE const Array& UntypedForward::output_array(int output, const ArrayType& type) const {
  const Array& array = port_at(outputs_, output, op_, "output");
  check_accessed_type(array, type, op_);
  return array;
}

RETAPE_INLINE void UntypedForward::copy_to_output(int output, const Array& value) const {
  const Array& target = output_array(output, *value.type);
  require(value.shape() == target.shape(), op_, "output ", output, " was given shape ",
          value.shape(), ", but the shape rule says ", target.shape());
  value.copy_to(target);
}

RETAPE_INLINE const Shape& UntypedBackward::input_shape(int input) const {
  return port_at(frame_->inputs, input, op_, "input").array.shape();
}

RETAPE_INLINE bool UntypedBackward::wants(int input) const {
  return port_at(frame_->inputs, input, op_, "input").gradient != nullptr;
}

RETAPE_INLINE const Array& UntypedBackward::saved_input(int input, const ArrayType& type) const {
  const Array& array = port_at(frame_->inputs, input, op_, "input").array;
  check_saved(array, type, op_, "input", input);
  return array;
}

RETAPE_INLINE const Array& UntypedBackward::saved_output(int output, const ArrayType& type) const {
  const Array& array = port_at(frame_->outputs, output, op_, "output").array;
  check_saved(array, type, op_, "output", output);
  return array;
}

RETAPE_INLINE const Array& UntypedBackward::output_gradient(int output, const ArrayType& type,
                                                            bool contiguous) const {
  refuse_gradients_in_tasks();
  check_accessed_type(port_at(frame_->outputs, output, op_, "output").array, type, op_);
  return frame_->output_gradient(output, accepts_strides_ && !contiguous);
}

RETAPE_INLINE void* UntypedBackward::gradient_to_write(int input, const ArrayType& type) const {
  if (!wants(input)) return nullptr;
  check_gradient(input, type);
  const Array& term = frame_->open_term(input, type);
  check_accessed_type(term, type, op_);
  return term.address();
}

RETAPE_INLINE void* UntypedBackward::gradient_to_add_to(int input, const ArrayType& wide) const {
  if (!wants(input)) return nullptr;
  check_gradient(input, wide);
  for (const auto& [owner, memory] : accumulators_) {
    if (owner == input) return memory;
  }
  // The total itself serves, unless it has 16 bits or the op could reach it in another way too.
  const BackwardFrame::Port& port = frame_->inputs[input];
  if (port.gradient->type() == wide && !port.open_term &&
      std::ranges::count(frame_->inputs, port.gradient, &BackwardFrame::Port::gradient) == 1) {
    return frame_->running_total(input).address();
  }
  const Array term = Array::zeros(wide, port.array.shape(), port.gradient->kind());
  frame_->give(input, term);
  return accumulators_.emplace_back(input, term.address()).second;
}

RETAPE_INLINE void UntypedBackward::give_gradient(int input, const Array& gradient) const {
  check_gradient(input, *gradient.type);
  require(gradient.shape() == input_shape(input), op_, "input ", input, " has shape ",
          input_shape(input), " and was given a gradient of ", gradient.shape(),
          "; they must be equal");
  frame_->give(input, gradient);
}

RETAPE_INLINE void UntypedBackward::check_gradient(int input, const ArrayType& type) const {
  refuse_gradients_in_tasks();
  const ArrayType& own = *frame_->inputs[input].array.type;
  require(type == own || type == own.widened(), op_, "input ", input, " is ", own,
          " and was given a gradient of ", type);
}

}  // namespace detail
}  // namespace retape
