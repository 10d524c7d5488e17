// What an op's shape rule, forward and backward are given. docs/adding-an-op.md has the whole
// interface.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "retape/core/for_each_index.hpp"
#include "retape/core/scratch.hpp"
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

  const Shape& operator[](int input) const;

 private:
  std::string_view op_;
  std::span<const detail::Operand> inputs_;
};

namespace detail {

/// The part of `Forward` that depends on no type, so that each op compiles little but its kernel.
class UntypedForward {
 public:
  UntypedForward(std::string_view op, std::span<const Operand> inputs,
                 std::span<const Array> outputs, void* workspace)
      : op_(op), inputs_(inputs), outputs_(outputs), workspace_(workspace) {}

  int input_count() const { return static_cast<int>(inputs_.size()); }
  const Shape& input_shape(int input) const;
  const Shape& output_shape(int output = 0) const;

  /// The `workspace_bytes` that the op declared.
  void* workspace() const { return workspace_; }

 protected:
  const Array& input_array(int input, const ArrayType& type) const;
  const Array& output_array(int output, const ArrayType& type) const;
  void copy_to_output(int output, const Array& value) const;

 private:
  friend Access;

  std::string_view op_;
  std::span<const Operand> inputs_;
  std::span<const Array> outputs_;
  void* workspace_;
};

/// The part of `Backward` that depends on no type.
class UntypedBackward {
 public:
  UntypedBackward(std::string_view op, BackwardFrame& frame, bool accepts_strides)
      : op_(op), frame_(&frame), accepts_strides_(accepts_strides) {}

  int input_count() const { return static_cast<int>(frame_->inputs.size()); }
  const Shape& input_shape(int input) const;
  bool wants(int input) const;

  /// The `workspace_bytes` that the op declared.
  void* workspace() const { return frame_->workspace; }

 protected:
  const Array& saved_input(int input, const ArrayType& type) const;
  const Array& saved_output(int output, const ArrayType& type) const;
  const Array& output_gradient(int output, const ArrayType& type, bool contiguous) const;
  void* gradient_to_write(int input, const ArrayType& type) const;
  void* gradient_to_add_to(int input, const ArrayType& wide) const;
  void give_gradient(int input, const Array& gradient) const;

 private:
  friend Access;

  void check_gradient(int input, const ArrayType& type) const;

  std::string_view op_;
  BackwardFrame* frame_;
  bool accepts_strides_;
  mutable std::vector<std::pair<int, void*>> accumulators_;  // those that are not the total itself
};

}  // namespace detail

/// An op's forward pass: it reads the inputs and fills every output. T is the first input's type.
template <Element T, DeviceTag Device = Cpu>
class Forward : public detail::UntypedForward {
 public:
  using UntypedForward::UntypedForward;

  /// The input is contiguous, unless the op `accepts_strides`. It lasts until forward returns.
  template <Element U = T>
  [[gnu::noinline]] Tensor<U, Device> input(int input) const {
    return detail::constant<U, Device>(input_array(input, detail::array_type<U, Device>));
  }

  /// The same as `input(input).data()`, which is null for an absent optional input.
  template <Element U = T>
  const U* input_data(int input) const {
    return input_array(input, detail::array_type<U, Device>).template data<const U>();
  }

  /// An output's memory, which is contiguous and uninitialised.
  template <Element U = T>
  U* output(int output = 0) const {
    return output_array(output, detail::array_type<U, Device>).template data<U>();
  }

  /// Fills an output with a value that other ops computed.
  template <TensorLike X>
  void set_output(int output, const X& value) const {
    copy_to_output(output, detail::variable_of(value).array);
  }
};

/// An op's backward pass. It must give a gradient to each input that `wants` one. What it gives one
/// input through `input_grad`, `input_grad_accumulator` and `add_input_grad` adds up.
template <Element T, DeviceTag Device = Cpu>
class Backward : public detail::UntypedBackward {
 public:
  using UntypedBackward::UntypedBackward;

  /// A saved input, or an undefined tensor if it is absent. It throws unless `reads` names it.
  template <Element U = T>
  [[gnu::noinline]] Tensor<U, Device> input(int input) const {
    return detail::constant<U, Device>(saved_input(input, detail::array_type<U, Device>));
  }

  /// A saved output. It throws unless `reads` names it.
  template <Element U = T>
  [[gnu::noinline]] Tensor<U, Device> output(int output = 0) const {
    return detail::constant<U, Device>(saved_output(output, detail::array_type<U, Device>));
  }

  /// The same as `input(input).data()`.
  template <Element U = T>
  const U* input_data(int input) const {
    return saved_input(input, detail::array_type<U, Device>).template data<const U>();
  }

  /// The same as `output(output).data()`.
  template <Element U = T>
  const U* output_data(int output = 0) const {
    return saved_output(output, detail::array_type<U, Device>).template data<const U>();
  }

  /// An output's gradient, which is zeros if the loss does not depend on that output. It is
  /// contiguous, unless the op `accepts_strides`.
  template <Floating U = T>
  [[gnu::noinline]] Tensor<U, Device> output_grad(int output = 0) const {
    return detail::constant<U, Device>(
        output_gradient(output, detail::array_type<U, Device>, false));
  }

  /// That gradient as contiguous elements, which last until backward returns.
  template <Floating U = T>
  const U* output_grad_data(int output = 0) const {
    return output_gradient(output, detail::array_type<U, Device>, true).template data<const U>();
  }

  /// Contiguous, uninitialised memory to write an input's gradient to, or null if it wants none.
  /// Every call gives the same memory. U is the input's type or its wide type.
  template <Floating U = T>
  U* input_grad(int input) const {
    return static_cast<U*>(gradient_to_write(input, detail::array_type<U, Device>));
  }

  /// Contiguous memory of the wide type to add an input's gradient to, or null if it wants none.
  /// It holds zeros, or what other ops have added so far, so the op may only use `+=` on it. This
  /// spares an op that touches few elements a whole gradient of its own. No other input's gradient
  /// overlaps it, even if one tensor was passed twice.
  template <Floating U = T>
  Wide<U>* input_grad_accumulator(int input) const {
    return static_cast<Wide<U>*>(gradient_to_add_to(input, detail::array_type<Wide<U>, Device>));
  }

  /// Gives an input a gradient that other ops computed. It does nothing if the input wants none.
  template <FloatingTensor X>
  void add_input_grad(int input, const X& gradient) const {
    detail::check_same_device<Tensor<T, Device>, X>();
    if (wants(input)) give_gradient(input, detail::variable_of(gradient).array);
  }
};

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/tensor/op_context.ipp"
#endif
