// An element-wise Program as an op. Its backward is another such op.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/higher_order/ops/basic.hpp"

namespace retape::detail::higher {

using SharedProgram = std::shared_ptr<const Program>;

/// Runs a program on inputs that broadcast to `form`. An undefined input reads as 0, and an output
/// that is always zero is undefined.
inline Variables evaluate(const SharedProgram& program, const Variables& inputs, const Form& form);

/// Gives each of the frame's inputs its gradient through `program`, which has the same inputs.
/// Those that were not saved read as 0.
inline void give_program_gradients(TensorFrame& frame, const Program& program,
                                   const Variables& output_grads) {
  std::vector<bool> given;
  const Array* any = nullptr;
  for (const Variable& gradient : output_grads) {
    given.push_back(gradient.array.defined());
    if (given.back()) any = &gradient.array;
  }
  if (any == nullptr) return;
  Form form = Form::of(*any);
  std::vector<bool> wanted;
  for (int i = 0; i < frame.input_count(); ++i) {
    wanted.push_back(frame.wants(i));
    if (!wanted.back()) continue;
    // A term stays wide if it is going to be summed over a broadcast, or into an fp32 total.
    const Form own = gradient_form(frame, i);
    if (own.shape != form.shape || *own.type != *form.type) form.type = &form.type->widened();
  }
  const SharedProgram gradient = program.gradient(wanted, given);
  Variables inputs(frame.inputs.size());
  for (int i = 0; i < frame.input_count(); ++i) {
    if (gradient->uses(i) && frame.reads.has_input(i)) inputs[i] = frame.input(i);
  }
  inputs.insert(inputs.end(), output_grads.begin(), output_grads.end());
  Variables terms = evaluate(gradient, inputs, form);
  for (int i = 0; i < frame.input_count(); ++i) {
    if (!wanted[i]) continue;
    const Form own = gradient_form(frame, i);
    frame.give(i, converted(summed_to(std::move(terms[i]), own.shape), *own.type));
  }
}

/// It has the outputs that its program computes.
class ProgramOperation final : public Differentiable {
 public:
  explicit ProgramOperation(SharedProgram program) : program_(std::move(program)) {}

  std::string_view name() const override { return program_->name(); }

  double cost(std::span<const Operand> inputs) const override {
    Index most = 0;
    for (const Operand& input : inputs) most = std::max(most, input.shape().numel());
    return static_cast<double>(most) * static_cast<double>(program_->instructions().size());
  }

  Reads reads(Wanted wanted) const override {
    std::vector<bool> inputs;
    for (int i = 0; i < program_->input_count(); ++i) inputs.push_back(wanted[i]);
    std::vector<bool> outputs;
    for (int k = 0; k < program_->output_count(); ++k) outputs.push_back(program_->computes(k));
    const SharedProgram gradient = program_->gradient(inputs, outputs);
    Reads reads;
    for (int i = 0; i < program_->input_count(); ++i) reads = reads.input(i, gradient->uses(i));
    return reads;
  }

  void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
               void* /*workspace*/) const override {
    const Kernels& kernels = Kernels::of(*outputs[0].type);
    const Shape& shape = outputs[0].shape();
    std::vector<Array> from(inputs.size());
    for (int i = 0; i < program_->input_count(); ++i) {
      if (!program_->uses(i)) continue;
      const Array& input = inputs[i].array;
      from[i] = input.type->floating ? widened(input) : kernels.from_bools(input);
      from[i].layout = from[i].layout.expanded(shape);
    }
    if (outputs[0].type->wide == nullptr)
      return kernels.interpret(*program_, std::move(from), outputs);
    std::vector<Array> wide;
    while (wide.size() < outputs.size()) wide.push_back(Array::allocate(kernels.type(), shape));
    kernels.interpret(*program_, std::move(from), wide);
    for (std::size_t k = 0; k < outputs.size(); ++k) wide[k].copy_to(outputs[k]);
  }

 private:
  void give_gradients(TensorFrame& frame) const override {
    Variables gradients(program_->output_count());
    for (int k = 0, next = 0; k < program_->output_count(); ++k) {
      if (program_->computes(k)) gradients[k] = frame.output_grad(next++);
    }
    give_program_gradients(frame, *program_, gradients);
  }

  SharedProgram program_;
};

inline Variables evaluate(const SharedProgram& program, const Variables& inputs, const Form& form) {
  Variables results(program->output_count());
  std::vector<Form> forms;
  for (int k = 0; k < program->output_count(); ++k) {
    if (program->computes(k)) forms.push_back(form);
    if (const int copied = program->copied_input(k); copied >= 0) {
      const Variable& source = inputs[copied];
      results[k] = source.shape() == form.shape ? source : expanded(source, form.shape);
    }
  }
  if (forms.empty()) return results;
  Variables used(inputs.size());
  for (int i = 0; i < program->input_count(); ++i) {
    if (program->uses(i)) used[i] = inputs[i].array.defined() ? inputs[i] : zeros({form.type, {}});
  }
  Variables computed = record(std::make_unique<ProgramOperation>(program), std::move(used), forms);
  for (int k = 0, next = 0; k < program->output_count(); ++k) {
    if (program->computes(k)) results[k] = std::move(computed[next++]);
  }
  return results;
}

/// A program's only output, in the form of its first input.
inline Variable mapped(const SharedProgram& program, const Variables& inputs) {
  return std::move(evaluate(program, inputs, Form::of(inputs.front().array)).front());
}

/// The second factor broadcasts to the first.
inline Variable times(const Variable& a, const Variable& b) {
  static const SharedProgram program =
      Program::of("mul", 2, [](std::span<const Symbol> x) { return x[0] * x[1]; });
  return mapped(program, {a, b});
}

inline Variable plus(const Variable& a, const Variable& b) {
  static const SharedProgram program =
      Program::of("add", 2, [](std::span<const Symbol> x) { return x[0] + x[1]; });
  return mapped(program, {a, b});
}

inline SharedProgram scaling_by(double factor) {
  return Program::of("mul", 1, [factor](std::span<const Symbol> x) { return x[0] * factor; });
}

}  // namespace retape::detail::higher
