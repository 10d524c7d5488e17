// The recorded backward of views, and of all ops that are linear in what they differentiate.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "retape/higher_order/ops/linear_map.hpp"
#include "retape/higher_order/rules/rule.hpp"
#include "retape/tensor/view_operations.hpp"

namespace retape::detail::higher {

/// Gives the wanted inputs the transpose of the map that `forward` computes.
inline void give_transposed(RecordedStep& step, LinearMap::Kernel forward,
                            LinearMap::Kernel backward, const Variables& constants = {}) {
  const std::string name(step.op);
  LinearMap::Side domain{name + "_backward", {}, std::move(backward)};
  for (int i = 0; i < step.input_count(); ++i) {
    if (step.wants(i)) domain.forms.push_back(gradient_form(step, i));
  }
  LinearMap::Side range{name, {step.output_forms().front()}, std::move(forward)};
  const auto map = std::make_shared<LinearMap>(LinearMap{{std::move(domain), std::move(range)}});
  Variables terms = apply_linear(map, LinearMap::domain, {step.output_grad()}, constants);
  for (int i = 0, next = 0; i < step.input_count(); ++i) {
    if (step.wants(i)) step.give(i, std::move(terms[next++]));
  }
}

/// For an op that is linear in its inputs together, apart from those that its backward reads. Its
/// own two kernels are the map and the transpose. `skipped` is a part of the first input to which
/// backward gives no gradient.
inline void linear_rule_without(RecordedStep& step, std::optional<Window> skipped) {
  struct Input {
    Form form;
    bool is_wanted;
    bool is_constant;
  };
  std::vector<Input> inputs;
  Variables constants;
  for (int i = 0; i < step.input_count(); ++i) {
    inputs.push_back({Form::of(step.form_of(i)), step.wants(i), step.reads.has_input(i)});
    if (inputs.back().is_constant) constants.push_back(step.input(i));
  }
  const auto forward = [op = step.operation, inputs, skipped,
                        constant_count = std::ssize(constants)](std::vector<Array> from,
                                                                std::span<const Array> to) {
    std::vector<Array> arguments;
    auto wanted = from.begin();
    auto constant = from.end() - constant_count;
    for (const auto& [form, is_wanted, is_constant] : inputs) {
      Array next = is_constant ? *constant++
                   : is_wanted ? *wanted++
                               : Array::zeros(*form.type, form.shape);
      if (*next.type != *form.type || (skipped && arguments.empty()))
        next = next.copied(*form.type);
      if (skipped && arguments.empty()) form.type->zero(skipped->of(next));
      arguments.push_back(next.contiguous());
    }
    compute(*op, operands_of(arguments), to);
  };
  const auto backward = [op = step.operation, inputs, output = step.output_forms().front()](
                            std::vector<Array> from, std::span<const Array> to) {
    BackwardArrays arrays{{}, {output.without_bytes()}, {from.front()}, {}};
    auto target = to.begin();
    auto constant = from.begin() + 1;
    for (const auto& [form, is_wanted, is_constant] : inputs) {
      arrays.inputs.push_back(is_constant ? *constant++ : form.without_bytes());
      arrays.input_grads.push_back(is_wanted ? *target++ : Array());
    }
    run_backward(*op, arrays);
  };
  give_transposed(step, forward, backward, constants);
}

inline void linear_rule(RecordedStep& step) { linear_rule_without(step, std::nullopt); }

/// Given its winners, a max pooling is linear.
inline void max_pool_rule(RecordedStep& step, const PoolWindows& windows, Index planes) {
  const auto forward = [windows, planes](std::vector<Array> from, std::span<const Array> to) {
    const Kernels& kernels = Kernels::of(*to[0].type);
    const Array taken = Array::allocate(kernels.type(), to[0].shape());
    kernels.take_winners(windows, planes, widened(from[0]).contiguous(), from[1], taken);
    taken.copy_to(to[0]);
  };
  const auto backward = [op = step.operation, input = Form::of(step.form_of(0))](
                            std::vector<Array> from, std::span<const Array> to) {
    run_backward(*op, {{input.without_bytes()}, {from[0], from[1]}, {from[0]}, {to[0]}});
  };
  give_transposed(step, forward, backward, {step.output(1)});
}

inline void slice_rule(RecordedStep& step) {
  const Window window = step.as<SliceView>().window();
  give_transposed(
      step,
      [window](std::vector<Array> from, std::span<const Array> to) {
        window.of(from[0]).copy_to(to[0]);
      },
      [window](std::vector<Array> from, std::span<const Array> to) {
        to[0].type->zero(to[0]);
        from[0].copy_to(window.of(to[0]));
      });
}

inline void pad_rule(RecordedStep& step, const Shape& before) {
  Variable inside = step.output_grad();
  for (int axis = 0; axis < before.rank(); ++axis) {
    inside = slice(inside, {axis, before[axis], step.form_of(0).shape()[axis]});
  }
  step.give(0, std::move(inside));
}

inline void copy_rule(RecordedStep& step) { step.give(0, step.output_grad()); }

inline void reshape_rule(RecordedStep& step) {
  step.give(0, reshape(step.output_grad(), step.form_of(0).shape()));
}

inline void permute_rule(RecordedStep& step) {
  step.give(0, permute(step.output_grad(), step.as<PermuteView>().inverse()));
}

inline void expand_rule(RecordedStep& step) {
  step.give(0, summed_to(step.output_grad(), step.form_of(0).shape()));
}

inline void sum_rule(RecordedStep& step) {
  step.give(0, expanded(step.output_grad(), step.form_of(0).shape()));
}

/// Dropout is its own transpose.
inline Variable dropped(const Variable& x, const DropoutMask& mask) {
  const auto drop = [mask](std::vector<Array> from, std::span<const Array> to) {
    const Kernels& kernels = Kernels::of(*to[0].type);
    if (to[0].type->wide == nullptr) return kernels.dropout(mask, from[0].contiguous(), to[0]);
    const Array wide = Array::allocate(kernels.type(), to[0].shape());
    kernels.dropout(mask, widened(from[0]), wide);
    wide.copy_to(to[0]);
  };
  const LinearMap::Side side{"dropout", {Form::of(x.array)}, drop};
  return apply_linear(std::make_shared<LinearMap>(LinearMap{{side, side}}), LinearMap::range, {x})
      .front();
}

}  // namespace retape::detail::higher
