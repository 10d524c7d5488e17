// The ops behind views and copies, with their gradients.
#pragma once

#include <span>
#include <string_view>

#include "retape/autograd/tape/record.hpp"
#include "retape/tensor/window.hpp"

namespace retape::detail {

class CopyOperation final : public Operation {
 public:
  std::string_view name() const override { return "contiguous"; }
  void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
               void* /*workspace*/) const override {
    inputs[0].array.copy_to(outputs[0]);
  }
  void backward(BackwardFrame& frame) const override { frame.give(0, frame.output_gradient(0)); }
};

class ReshapeView final : public ViewOperation {
 public:
  std::string_view name() const override { return "reshape"; }
  bool only_reshapes() const override { return true; }
  void backward(BackwardFrame& frame) const override {
    const Shape& shape = frame.inputs[0].array.shape();
    Array gradient = frame.output_gradient(0);
    if (!gradient.layout.reshaped(shape)) gradient = gradient.contiguous();
    frame.give(0, gradient.viewed(gradient.layout.reshaped(shape).value_or(Layout{})));
  }
};

class PermuteView final : public ViewOperation {
 public:
  explicit PermuteView(const Dims& inverse) : inverse_(inverse) {}
  std::string_view name() const override { return "permute"; }
  const Dims& inverse() const { return inverse_; }
  void backward(BackwardFrame& frame) const override {
    const Array& gradient = frame.output_gradient(0);
    frame.give(0, gradient.viewed(gradient.layout.permuted(inverse_)));
  }

 private:
  Dims inverse_;
};

class SliceView final : public ViewOperation {
 public:
  explicit SliceView(const Window& window) : window_(window) {}
  std::string_view name() const override { return "slice"; }
  const Window& window() const { return window_; }
  // Added in place, so that n slices of one tensor cost one gradient, not n.
  void backward(BackwardFrame& frame) const override {
    frame.output_gradient(0).add_to(window_.of(frame.running_total(0)));
  }

 private:
  Window window_;
};

}  // namespace retape::detail
