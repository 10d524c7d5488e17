// The composed forms of the fused ops that work row by row: norms, cross-entropies and `prod`.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "retape/higher_order/ops/program_operation.hpp"
#include "retape/higher_order/ops/tiled.hpp"
#include "retape/higher_order/rules/rule.hpp"

namespace retape::detail::higher {

inline Variable reshaped(const Variable& x, const Shape& shape) {
  return x.array.defined() ? reshape(x, shape) : x;
}

inline Index rows_in_tile(const ArrayType& type, Index width) {
  return tile_size(type).elements / std::max<Index>(width, 1);
}

struct NormSettings {
  bool centered;
  Shape normalized;
  double eps;
};

/// Gives the weight and the bias their gradients, and returns that of `x` in `type`, unless that is
/// null.
inline Variable norm_gradients(RecordedStep& step, SharedOperation operation,
                               const NormSettings& norm, const Variable& x, const ArrayType* type) {
  constexpr int weight = 1, bias = 2;
  const Variable& gradient = step.output_grad();
  if (!gradient.array.defined()) return {};
  if (step.wants(bias)) step.give(bias, summed_to(gradient, norm.normalized));

  using X = std::span<const Symbol>;
  const Rows rows = Rows::of(x.shape(), norm.normalized.rank());
  const double share = 1 / static_cast<double>(rows.width);
  const SharedProgram center = Program::of("center", 2, [=](X v) { return v[0] - v[1] * share; });
  const SharedProgram inverse_deviation =
      Program::of("rsqrt", 1, [&](X v) { return 1 / symbolic::sqrt(v[0] * share + norm.eps); });
  const auto composed = [=, centered = norm.centered](const Variables& in) {
    Variable y = reshape(in[0], {in[0].shape()[0], rows.width});
    if (centered) y = mapped(center, {y, row_sums(y)});
    y = times(y, mapped(inverse_deviation, {row_sums(times(y, y))}));
    if (in[weight].array.defined()) y = times(y, reshape(in[weight], {rows.width}));
    return reshape(y, in[0].shape());
  };

  // The fused kernel counts the normalised axes, so all but one of them stay, with a size of 1.
  Shape shape{rows.count, rows.width};
  while (shape.rank() <= norm.normalized.rank()) shape.push_back(1);
  std::vector<Form> outputs = step.output_forms();
  outputs.resize(2);
  outputs[0].shape = shape;
  const Variables terms = tiled_gradients(
      row_tiles(step.op, step.cost(), rows.count, rows_in_tile(*x.array.type, rows.width),
                {true, false, false}, composed),
      {reshape(x, shape), step.input(weight), {}}, {reshape(gradient, shape)},
      {type, step.gradient_type(weight), nullptr}, {std::move(operation), outputs, false});
  step.give(weight, terms[weight]);
  return reshaped(terms[0], x.shape());
}

inline void norm_rule(RecordedStep& step, const NormSettings& norm) {
  step.give(0, norm_gradients(step, step.operation, norm, step.input(0), step.gradient_type(0)));
}

inline void residual_norm_rule(RecordedStep& step, const NormSettings& norm) {
  constexpr int residual = 3, sum = 2;
  const ArrayType& type = *step.form_of(0).type;
  const bool wanted = step.wants(0) || step.wants(residual);
  Variable gradient = norm_gradients(step, step.operation->unfused(), norm, step.output(sum),
                                     wanted ? &type : nullptr);
  const Variable& of_sum = step.output_grad(sum);
  if (!wanted) return;
  gradient = sum_of(std::move(gradient), of_sum, type);
  step.give(0, gradient);
  step.give(residual, gradient);
}

/// Each row's loss, for logits [rows, classes].
inline Variable composed_cross_entropy(const Variable& logits, const Variable& labels,
                                       const Variable& class_weights, Index ignore_index,
                                       double smoothing) {
  const Kernels& kernels = Kernels::of(*logits.array.type);
  const Variable factors(kernels.label_factors(logits.shape(), labels.array, class_weights.array,
                                               ignore_index, smoothing));
  return reshape(row_sums(times(kernels.softmax(logits, true), factors)), labels.shape());
}

inline void cross_entropy_rule(RecordedStep& step, Index ignore_index, double smoothing) {
  const Variable logits = step.input(0);
  const Rows rows = Rows::of(logits.shape());
  std::vector<Form> outputs = step.output_forms();
  outputs[0].shape = {rows.count};
  const Variables terms = tiled_gradients(
      row_tiles(step.op, step.cost(), rows.count, rows_in_tile(*logits.array.type, rows.width),
                {true, true, false},
                [=](const Variables& in) {
                  return composed_cross_entropy(in[0], in[1], in[2], ignore_index, smoothing);
                }),
      {reshape(logits, {rows.count, rows.width}), reshape(step.input(1), {rows.count}),
       step.input(2)},
      {reshape(step.output_grad(), {rows.count})}, {step.gradient_type(0), nullptr, nullptr},
      {step.operation, outputs, false});
  step.give(0, reshaped(terms[0], logits.shape()));
}

/// Every label counts.
inline void linear_cross_entropy_rule(RecordedStep& step, double smoothing) {
  constexpr int x = 0, weight = 1, bias = 2, labels = 3;
  const auto composed = [smoothing](const Variables& in) {
    Variable logits = Kernels::of(*in[x].array.type).matmul(in[x], transpose(in[weight], 0, 1));
    if (in[bias].array.defined()) logits = plus(logits, in[bias]);
    return composed_cross_entropy(logits, in[labels], {}, -1, smoothing);
  };
  const ArrayType& type = *step.form_of(x).type;
  const Index height =
      std::max(rows_in_tile(type, step.form_of(weight).shape()[0]), tile_size(type).least_rows);
  Variables terms = tiled_gradients(
      row_tiles(step.op, step.cost(), step.form_of(x).shape()[0], height,
                {true, false, false, true}, composed),
      {step.input(x), step.input(weight), step.input(bias), step.input(labels)},
      {step.output_grad()},
      {step.gradient_type(x), step.gradient_type(weight), step.gradient_type(bias), nullptr},
      {step.operation, step.output_forms(), false});
  for (const int i : {x, weight, bias}) step.give(i, std::move(terms[i]));
}

/// The input is [outer, size, inner]. Halves are multiplied until one element is left, so no order
/// divides by a factor that is zero.
inline void prod_rule(RecordedStep& step) {
  const Shape& shape = step.form_of(0).shape();
  if (shape.numel() == 0) return;
  const auto composed = [](const Variables& in) {
    Variable rest = in[0];
    Variable odd_ones;
    for (Index size = rest.shape()[1]; size > 1; size /= 2) {
      if (size % 2 == 1) {
        const Variable last = slice(rest, {1, size - 1, 1});
        odd_ones = odd_ones.array.defined() ? times(odd_ones, last) : last;
      }
      rest = times(slice(rest, {1, 0, size / 2}), slice(rest, {1, size / 2, size / 2}));
    }
    return odd_ones.array.defined() ? times(rest, odd_ones) : rest;
  };
  const Tiling tiling =
      row_tiles(step.op, step.cost(), shape[0],
                rows_in_tile(*step.form_of(0).type, shape[1] * shape[2]), {true}, composed);
  step.give(0, tiled_gradients(tiling, {step.input(0)}, {step.output_grad()},
                               {step.gradient_type(0)})[0]);
}

}  // namespace retape::detail::higher
