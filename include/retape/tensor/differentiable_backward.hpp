// What an op's `differentiable_backward` is given. docs/adding-an-op.md has the whole interface.
#pragma once

#include <utility>

#include "retape/autograd/tape/tensor_frame.hpp"
#include "retape/tensor/tensor.hpp"

namespace retape {

/// A backward pass that is written with ops alone. Under `create_graph` its tensors are on the
/// tape, so what it computes from them can be differentiated again. It must give a gradient to each
/// input that `wants` one.
template <Element T, DeviceTag Device = Cpu>
class DifferentiableBackward {
 public:
  explicit DifferentiableBackward(detail::TensorFrame& frame) : frame_(&frame) {}

  int input_count() const { return frame_->input_count(); }
  const Shape& input_shape(int input) const { return frame_->form_of(input).shape(); }
  bool wants(int input) const { return frame_->wants(input); }

  /// A saved input, or an undefined tensor if it is absent. It throws unless `reads` names it.
  template <Element U = T>
  Tensor<U, Device> input(int input) const {
    return typed<U>(frame_->input(input));
  }

  /// A saved output. It throws unless `reads` names it.
  template <Element U = T>
  Tensor<U, Device> output(int output = 0) const {
    return typed<U>(frame_->output(output));
  }

  /// An output's gradient, which is zeros if the loss does not depend on that output.
  template <Floating U = T>
  Tensor<U, Device> output_grad(int output = 0) const {
    const detail::Variable& gradient = frame_->output_grad(output);
    if (gradient.array.defined()) return typed<U>(gradient);
    const detail::Array& form = frame_->outputs[output].tensor.array;
    return typed<U>(detail::Variable(detail::Array::zeros(*form.type, form.shape())));
  }

  /// Adds a term to an input's gradient. It does nothing if the input wants none.
  template <FloatingTensor X>
  void add_input_grad(int input, const X& gradient) const {
    detail::check_same_device<Tensor<T, Device>, X>();
    if (wants(input)) frame_->give(input, detail::variable_of(gradient));
  }

 private:
  template <Element U>
  Tensor<U, Device> typed(detail::Variable tensor) const {
    const detail::ArrayType& type = detail::array_type<U, Device>;
    if (tensor.array.type != nullptr && *tensor.array.type != type) {
      detail::fail(frame_->op, "a tensor of ", *tensor.array.type, " was accessed as ", type);
    }
    return detail::Access::wrap<U, Device>(std::move(tensor));
  }

  detail::TensorFrame* frame_;
};

}  // namespace retape
