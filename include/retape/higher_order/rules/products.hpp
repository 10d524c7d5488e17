// The recorded backward of matrix products, convolutions and linear layers, fused or not.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "retape/higher_order/ops/product.hpp"
#include "retape/higher_order/rules/elementwise.hpp"
#include "retape/higher_order/rules/linear_maps.hpp"
#include "retape/tensor/arithmetic.hpp"

namespace retape::detail::higher {

/// A product of the op's first input, or of a function of it, with input `weight`.
class Layer {
 public:
  Layer(RecordedStep& step, SharedOperation operation, int weight, Variable gradient,
        bool has_bias = true)
      : step_(&step),
        product_(std::make_shared<Product>(Product{
            std::move(operation),
            {Form::of(step.form_of(0)), Form::of(step.form_of(weight)), Form::of(gradient.array)},
            has_bias})),
        weight_(weight),
        gradient_(std::move(gradient)) {}

  /// `input()` gives what the weight multiplies. The bias is the input after the weight.
  void give_parameter_gradients(const auto& input) const {
    if (step_->wants(weight_)) {
      step_->give(weight_, product_derivative(product_, Product::b, {input(), {}, gradient_},
                                              *step_->gradient_type(weight_)));
    }
    if (product_->is_layer && step_->wants(weight_ + 1)) {
      step_->give(weight_ + 1, summed_to(gradient_, step_->form_of(weight_ + 1).shape()));
    }
  }

  Variable input_gradient(const ArrayType& type) const {
    return product_derivative(product_, Product::a, {{{}, step_->input(weight_), gradient_}}, type);
  }

  /// For a layer that multiplies the first input itself.
  void give_all_gradients() const {
    give_parameter_gradients([this] { return step_->input(0); });
    if (step_->wants(0)) step_->give(0, input_gradient(*step_->gradient_type(0)));
  }

 private:
  RecordedStep* step_;
  std::shared_ptr<const Product> product_;
  int weight_;
  Variable gradient_;
};

inline void matmul_rule(RecordedStep& step) {
  Layer(step, step.operation, 1, step.output_grad(), false).give_all_gradients();
}

inline void layer_rule(RecordedStep& step) {
  Layer(step, step.operation, 1, step.output_grad()).give_all_gradients();
}

inline void projections_rule(RecordedStep& step) {
  const SharedOperation plain = step.operation->unfused();
  for (int k = 0; k < step.output_count(); ++k) {
    if (step.output_grad(k).array.defined())
      Layer(step, plain, 1 + 2 * k, step.output_grad(k)).give_all_gradients();
  }
}

/// `activation(x)`, or `activation(x) * up` if it is `gated`.
inline SharedProgram activation_program(nn::Activation activation, bool gated) {
  static std::mutex mutex;
  static std::map<std::pair<nn::Activation, bool>, SharedProgram> programs;
  const std::lock_guard lock(mutex);
  SharedProgram& program = programs[{activation, gated}];
  if (program) return program;
  with_activation(activation, [&](auto functor) {
    const Multiply multiply;
    FormulaParts formula;
    formula.add_leaf();
    formula.add_call(functor.name, typeid(functor), &functor, 1);
    if (gated) {
      formula.add_leaf();
      formula.add_call(Multiply::name, typeid(Multiply), &multiply, 2);
    }
    program = program_of(formula, {true, true});
  });
  return program;
}

/// For a layer that multiplies an element-wise function of some of the op's inputs.
inline void give_through_program(RecordedStep& step, const Layer& layer,
                                 const SharedProgram& program, const std::vector<int>& positions) {
  TensorFrame inner{step.op, Reads::everything()};
  inner.fetch = step.fetch;
  bool any_wanted = false;
  for (const int i : positions) {
    inner.inputs.push_back(step.inputs[i]);
    any_wanted = any_wanted || step.wants(i);
  }
  layer.give_parameter_gradients([&] {
    Variables inputs;
    for (const int i : positions) inputs.push_back(step.input(i));
    return mapped(program, inputs);
  });
  if (!any_wanted) return;
  give_program_gradients(inner, *program, {layer.input_gradient(*step.form_of(0).type)});
  for (auto& [k, term] : inner.terms) step.give(positions[k], std::move(term));
}

inline constexpr int residual_input = 3, up_input = 4;

inline void fused_linear_rule(RecordedStep& step, std::optional<nn::Activation> activation,
                              const DropoutMask& dropout) {
  Variable gradient = step.output_grad();
  step.give(residual_input, gradient);
  if (!step.wants(0) && !step.wants(1) && !step.wants(2)) return;
  if (dropout.drops()) gradient = dropped(gradient, dropout);
  const Layer layer(step, step.operation->unfused(), 1, std::move(gradient));
  if (!activation) return layer.give_all_gradients();
  give_through_program(step, layer, activation_program(*activation, false), {0});
}

inline void gated_linear_rule(RecordedStep& step, nn::Activation activation) {
  step.give(residual_input, step.output_grad());
  const Layer layer(step, step.operation->unfused(), 1, step.output_grad());
  give_through_program(step, layer, activation_program(activation, true), {0, up_input});
}

}  // namespace retape::detail::higher
