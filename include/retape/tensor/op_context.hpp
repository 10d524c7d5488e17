// What an op's shape rule, forward and backward are given. docs/adding-an-op.md has the whole
// interface.
#pragma once

#include <cstddef>
#include <span>

#include "retape/tensor/tensor.hpp"

namespace retape {

/// A shape rule's answer for an output of type T.
template <Element T>
struct Output {
  using value_type = T;
  Shape shape;
};

/// The shapes of an op's inputs: `in[0]`.
class InputShapes {
 public:
  InputShapes(std::string_view op, std::span<const detail::Operand> inputs)
      : op_(op), inputs_(inputs) {}

  int size() const { return static_cast<int>(inputs_.size()); }

  /// False for an optional input that was left undefined.
  bool has(int input) const { return input < size() && inputs_[input].array.type != nullptr; }

  const Shape& operator[](int input) const {
    require(has(input), op_, "input ", input, " is undefined");
    return inputs_[input].shape();
  }

 private:
  std::string_view op_;
  std::span<const detail::Operand> inputs_;
};

namespace detail {

template <class Ports>
auto& port_at(Ports& ports, int position, std::string_view op, std::string_view kind) {
  require(position >= 0 && position < std::ssize(ports), op, "there is no ", kind, " ", position);
  return ports[position];
}

template <Element T, DeviceTag Device>
const Array& checked(const Array& array, std::string_view op) {
  const ArrayType& expected = array_type<T, Device>;
  if (array.type != nullptr && *array.type != expected) {
    fail(op, "a tensor of ", *array.type, " was accessed as ", expected);
  }
  return array;  // NOLINT(bugprone-return-const-ref-from-parameter): the pass owns every array
}

}  // namespace detail

/// An op's forward pass: it reads the inputs and fills every output. T is the first input's type.
template <Element T, DeviceTag Device = Cpu>
class Forward {
 public:
  Forward(std::string_view op, std::span<const detail::Operand> inputs,
          std::span<const detail::Array> outputs, void* workspace)
      : op_(op), inputs_(inputs), outputs_(outputs), workspace_(workspace) {}

  int input_count() const { return static_cast<int>(inputs_.size()); }
  const Shape& input_shape(int input) const { return input_array(input).shape(); }
  const Shape& output_shape(int output = 0) const { return output_array(output).shape(); }

  /// Contiguous, unless the op `accepts_strides`. Its bytes last until forward returns.
  template <Element U = T>
  Tensor<U, Device> input(int input) const {
    return detail::constant<U, Device>(detail::checked<U, Device>(input_array(input), op_));
  }

  /// Contiguous and uninitialised.
  template <Element U = T>
  U* output(int output = 0) const {
    return detail::checked<U, Device>(output_array(output), op_).template data<U>();
  }

  /// Fills an output with a value that other ops computed.
  template <TensorLike X>
  void set_output(int output, const X& value) const {
    const detail::Array& target =
        detail::checked<ElementOf<X>, DeviceOf<X>>(output_array(output), op_);
    require(value.shape() == target.shape(), op_, "output ", output, " was given shape ",
            value.shape(), ", but the shape rule says ", target.shape());
    detail::variable_of(value).array.copy_to(target);
  }

  /// The `workspace_bytes` that the op declared.
  void* workspace() const { return workspace_; }

 private:
  const detail::Array& input_array(int input) const {
    return detail::port_at(inputs_, input, op_, "input").array;
  }
  const detail::Array& output_array(int output) const {
    return detail::port_at(outputs_, output, op_, "output");
  }

  std::string_view op_;
  std::span<const detail::Operand> inputs_;
  std::span<const detail::Array> outputs_;
  void* workspace_;
};

/// An op's backward pass. It must give a gradient to each input that `wants` one.
template <Element T, DeviceTag Device = Cpu>
class Backward {
 public:
  Backward(std::string_view op, detail::BackwardFrame& frame, bool accepts_strides)
      : op_(op), frame_(&frame), accepts_strides_(accepts_strides) {}

  int input_count() const { return static_cast<int>(frame_->inputs.size()); }
  const Shape& input_shape(int input) const { return input_port(input).array.shape(); }
  bool wants(int input) const { return input_port(input).gradient != nullptr; }

  /// Throws unless the op's `reads` names it. Undefined for an absent optional input.
  template <Element U = T>
  Tensor<U, Device> input(int input) const {
    return saved<U>(input_port(input).array, "input", input);
  }

  /// Throws unless the op's `reads` names it.
  template <Element U = T>
  Tensor<U, Device> output(int output = 0) const {
    return saved<U>(output_port(output).array, "output", output);
  }

  /// Zeros if the loss does not depend on that output. Contiguous, unless the op `accepts_strides`.
  template <Floating U = T>
  Tensor<U, Device> output_grad(int output = 0) const {
    return incoming<U>(output, accepts_strides_);
  }

  /// The same as contiguous elements, which last until backward returns.
  template <Floating U = T>
  const U* output_grad_data(int output = 0) const {
    return incoming<U>(output, false).data();
  }

  /// Contiguous, uninitialised memory to write an input's gradient to, or null if it wants none.
  /// Every call gives the same memory. U is the input's type or its wide type.
  template <Floating U = T>
  U* input_grad(int input) const {
    if (!wants(input)) return nullptr;
    check_gradient_type<U>(input);
    const detail::Array& term = frame_->open_term(input, detail::array_type<U, Device>);
    return detail::checked<U, Device>(term, op_).template data<U>();
  }

  /// Gives an input a gradient that other ops computed; ignored if it wants none.
  template <FloatingTensor X>
  void add_input_grad(int input, const X& gradient) const {
    if (!wants(input)) return;
    detail::check_same_device<Tensor<T, Device>, X>();
    check_gradient_type<ElementOf<X>>(input);
    require(gradient.shape() == input_shape(input), op_, "input ", input, " has shape ",
            input_shape(input), " and was given a gradient of ", gradient.shape(),
            "; they must be equal");
    frame_->give(input, detail::variable_of(gradient).array);
  }

  /// The `workspace_bytes` that the op declared.
  void* workspace() const { return frame_->workspace; }

 private:
  friend detail::Access;
  using Port = detail::BackwardFrame::Port;

  Port& input_port(int input) const { return detail::port_at(frame_->inputs, input, op_, "input"); }
  Port& output_port(int output) const {
    return detail::port_at(frame_->outputs, output, op_, "output");
  }

  template <Element U>
  Tensor<U, Device> saved(const detail::Array& array, std::string_view kind, int position) const {
    require(array.defined() || array.type == nullptr, op_, "backward reads ", kind, " ", position,
            ", which `reads` does not name");
    return detail::constant<U, Device>(detail::checked<U, Device>(array, op_));
  }

  template <Floating U>
  Tensor<U, Device> incoming(int output, bool may_be_strided) const {
    const Port& port = output_port(output);
    detail::checked<U, Device>(port.array, op_);
    return detail::constant<U, Device>(frame_->output_gradient(output, may_be_strided));
  }

  template <Floating U>
  void check_gradient_type(int input) const {
    const detail::ArrayType& type = *input_port(input).array.type;
    const detail::ArrayType& given = detail::array_type<U, Device>;
    require(given == type || given == type.widened(), op_, "input ", input, " is ", type,
            " and was given a gradient of ", given);
  }

  std::string_view op_;
  detail::BackwardFrame* frame_;
  bool accepts_strides_;
};

}  // namespace retape
