// The base of the ops that a backward pass records, and the simplest of them.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/autograd/tape/tensor_frame.hpp"
#include "retape/higher_order/kernels/table.hpp"

namespace retape::detail::higher {

using Variables = std::vector<Variable>;

/// A tensor's type and shape. The type is null for an absent optional input.
struct Form {
  const ArrayType* type;
  Shape shape;

  static Form of(const Array& array) { return {array.type, array.shape()}; }
  Array without_bytes() const { return {nullptr, Layout::contiguous(shape), type}; }
};

/// The form of the gradient that an input wants.
inline Form gradient_form(const TensorFrame& frame, int input) {
  return {frame.inputs[input].gradient_type, frame.form_of(input).shape()};
}

/// An op whose backward is written with such ops again, so that it has derivatives of every order.
class Differentiable : public Operation {
 public:
  bool differentiate(TensorFrame& frame) const final {
    give_gradients(frame);
    return true;
  }

  /// The plan of an ordinary pass has promised every input a gradient, so some get zeros.
  void backward(BackwardFrame& frame) const final {
    backward_by_ops(*this, frame);
    for (int i = 0; i < std::ssize(frame.inputs); ++i) {
      if (frame.inputs[i].gradient != nullptr && !frame.inputs[i].served) frame.running_total(i);
    }
  }

 private:
  /// A gradient that is always zero may be left out.
  virtual void give_gradients(TensorFrame& frame) const = 0;
};

inline Variables record(std::unique_ptr<const Operation> operation, Variables inputs,
                        std::span<const Form> outputs) {
  std::vector<Operand> operands(std::make_move_iterator(inputs.begin()),
                                std::make_move_iterator(inputs.end()));
  std::vector<OutputRequest> requests;
  for (const Form& output : outputs) requests.push_back({output.type, &output.shape});
  Variables results(outputs.size());
  run_op(std::move(operation), operands, requests, results);
  return results;
}

inline Variable record_one(std::unique_ptr<const Operation> operation, Variables inputs,
                           const Form& output) {
  return std::move(record(std::move(operation), std::move(inputs), {&output, 1}).front());
}

inline Variable zeros(const Form& form) { return Variable(Array::zeros(*form.type, form.shape)); }

inline Variable detached(const Variable& x) { return Variable(Array(x.array)); }

/// Floating-point elements in their wide type. Other arrays stay as they are.
inline Array widened(const Array& x) {
  return x.defined() && x.type->wide != nullptr ? x.copied(*x.type->wide) : x;
}

/// Adds up its inputs, all of one shape, and converts between a 16-bit type and its wide type.
class SumOfTerms final : public Differentiable {
 public:
  explicit SumOfTerms(std::string_view name) : name_(name) {}

  std::string_view name() const override { return name_; }

  void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
               void* /*workspace*/) const override {
    inputs[0].array.copy_to(outputs[0]);
    for (const Operand& input : inputs.subspan(1)) input.array.add_to(outputs[0]);
  }

 private:
  void give_gradients(TensorFrame& frame) const override;

  std::string_view name_;
};

inline Variable converted(Variable x, const ArrayType& type) {
  if (!x.array.defined() || *x.array.type == type) return x;
  const Form form{&type, x.shape()};
  return record_one(std::make_unique<SumOfTerms>("cast"), {std::move(x)}, form);
}

inline Variable widened(const Variable& x) { return converted(x, x.array.type->widened()); }

inline void SumOfTerms::give_gradients(TensorFrame& frame) const {
  for (int i = 0; i < frame.input_count(); ++i) {
    if (frame.wants(i))
      frame.give(i, converted(frame.output_grad(), *frame.inputs[i].gradient_type));
  }
}

/// Either term may be undefined. The sum has the given type.
inline Variable sum_of(Variable a, Variable b, const ArrayType& type) {
  if (!a.array.defined()) return converted(std::move(b), type);
  if (!b.array.defined()) return converted(std::move(a), type);
  const Form form{&type, a.shape()};
  return record_one(std::make_unique<SumOfTerms>("add"), {std::move(a), std::move(b)}, form);
}

/// The result has the wide type.
inline Variable expanded(const Variable& x, const Shape& shape) {
  if (!x.array.defined()) return {};
  return Kernels::of(*x.array.type).expand(widened(x), shape);
}

class SumTo final : public Differentiable {
 public:
  std::string_view name() const override { return "sum"; }

  void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
               void* /*workspace*/) const override {
    const Kernels& kernels = Kernels::of(*outputs[0].type);
    kernels.sum_to(widened(inputs[0].array), outputs[0].shape()).copy_to(outputs[0]);
  }

 private:
  void give_gradients(TensorFrame& frame) const override {
    frame.give(0, expanded(frame.output_grad(), frame.form_of(0).shape()));
  }
};

/// Sums `x` down to a shape that broadcasts to it, in the wide type.
inline Variable summed_to(Variable x, const Shape& shape) {
  if (!x.array.defined() || x.shape() == shape) return x;
  const Form form{&x.array.type->widened(), shape};
  return record_one(std::make_unique<SumTo>(), {std::move(x)}, form);
}

inline Variable row_sums(const Variable& x) { return summed_to(x, x.shape().with(-1, 1)); }

}  // namespace retape::detail::higher
