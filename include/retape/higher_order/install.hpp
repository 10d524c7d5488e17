// Makes `create_graph` work on a device: its kernels, and a rule for each of the library's ops.
#pragma once

#include <concepts>
#include <optional>
#include <typeinfo>
#include <utility>

#include "retape/higher_order/recorded_backward.hpp"
#include "retape/higher_order/rules/attention.hpp"
#include "retape/higher_order/rules/products.hpp"
#include "retape/higher_order/rules/rows.hpp"
#include "retape/ops/concat.hpp"
#include "retape/ops/convolution.hpp"
#include "retape/ops/cross_entropy.hpp"
#include "retape/ops/detection_losses.hpp"
#include "retape/ops/dropout.hpp"
#include "retape/ops/gated_linear.hpp"
#include "retape/ops/linear_cross_entropy.hpp"
#include "retape/ops/normalization.hpp"
#include "retape/ops/rotary.hpp"
#include "retape/ops/varlen_attention.hpp"
#include "retape/tensor/activations.hpp"

namespace retape::detail::higher {

inline void add_rule(const std::type_info& op, Rule rule) { rules()[op] = rule; }

template <class... Ops>
void add_rules(Rule rule) {
  (add_rule(typeid(Ops), rule), ...);
}

template <std::size_t arity, class... Functors>
void add_functors() {
  (add_functor<Functors>(std::make_index_sequence<arity>{}), ...);
}

/// A file without higher_order.hpp does not make its functors known, so all are listed here.
inline void add_built_in_functors() {
  add_functors<1, Abs, Acos, Asin, Atan, Ceil, Cos, Elu, Erf, Exp, Expm1, Floor, Gelu, GeluTanh,
               LeakyRelu, Length, Log, Log1p, LogSigmoid, Negate, OneIfZero, QuickGelu, Reciprocal,
               Relu, Round, Rsqrt, Sigmoid, Sign, Silu, Sin, SmoothL1, Softplus, Sqrt, Square, Tan,
               Tanh>();
  add_functors<2, Add, Divide, Extreme<false>, Extreme<true>, FocalLoss, KlDivergence, Multiply,
               Power, Subtract>();
  add_functors<3, BinaryCrossEntropy, Clamp, Lerp, Where>();
}

template <class Op>
NormSettings settings_of_norm(const RecordedStep& step) {
  const Op& op = step.as<Op>();
  return {op.centered, op.normalized, op.eps};
}

template <Floating T, DeviceTag D>
void add_casts() {
  add_rules<CastOp<T, float, D>, CastOp<T, double, D>, CastOp<T, bf16, D>, CastOp<T, fp16, D>>(
      &linear_rule);
}

template <Floating T, DeviceTag D>
void add_linear_ops() {
  add_casts<T, D>();
  if constexpr (!std::same_as<D, Cpu>) {
    add_casts<T, Cpu>();
    add_rules<TransferOperation<T, Cpu, D>, TransferOperation<T, D, Cpu>>(&linear_rule);
  }
  add_rules<ConcatOp<T, D>, CumulativeSumOp<T, D>, DropoutOp<T, D, false>, DropoutOp<T, D, true>,
            GatherOp<T, D>, ResampleOp<T, D>, RotaryOp<T, D>, ScatterOp<T, D, false>,
            ScatterOp<T, D, true>, SliceScatterOp<T, D>, SumRowsOp<T, D>>(&linear_rule);
  add_rules<ExpandView<T, D>>(&expand_rule);
  add_rules<FoldOp<Fold::sum, T, D>>(&sum_rule);
  add_rules<PadOp<T, D>>([](RecordedStep& step) { pad_rule(step, step.as<PadOp<T, D>>().before); });
  add_rules<SelectRowsOp<T, D>>([](RecordedStep& step) {
    const std::optional<Index> row = step.as<SelectRowsOp<T, D>>().without_gradient;
    std::optional<Window> skipped;
    if (row) skipped = Window{0, *row, 1};
    linear_rule_without(step, skipped);
  });
  add_rules<MaxPoolOp<T, D>>([](RecordedStep& step) {
    const auto& op = step.as<MaxPoolOp<T, D>>();
    max_pool_rule(step, op.windows, op.axes.planes());
  });
}

template <Floating T, DeviceTag D>
void add_products() {
  add_rules<MatmulOp<T, D>>(&matmul_rule);
  add_rules<LinearOp<T, D>, ConvolutionOp<T, D>>(&layer_rule);
  add_rules<ProjectionsOp<T, D>>(&projections_rule);
  add_rules<FusedLinearOp<T, D>>([](RecordedStep& step) {
    const auto& op = step.as<FusedLinearOp<T, D>>();
    fused_linear_rule(step, op.activation, op.dropout);
  });
  add_rules<GatedLinearOp<T, D>>([](RecordedStep& step) {
    gated_linear_rule(step, step.as<GatedLinearOp<T, D>>().activation);
  });
}

template <Floating T, DeviceTag D>
void add_row_ops() {
  add_rules<FoldOp<Fold::max, T, D>, FoldOp<Fold::min, T, D>>(&extreme_rule);
  add_rules<FoldOp<Fold::product, T, D>>(&prod_rule);
  add_rules<SoftmaxOp<T, D>>(
      [](RecordedStep& step) { softmax_rule(step, step.as<SoftmaxOp<T, D>>().logarithm); });
  add_rules<NormOp<T, D>>(
      [](RecordedStep& step) { norm_rule(step, settings_of_norm<NormOp<T, D>>(step)); });
  add_rules<ResidualNormOp<T, D>>([](RecordedStep& step) {
    residual_norm_rule(step, settings_of_norm<ResidualNormOp<T, D>>(step));
  });
  add_rules<CrossEntropyOp<T, D>>([](RecordedStep& step) {
    const auto& op = step.as<CrossEntropyOp<T, D>>();
    cross_entropy_rule(step, op.ignore_index, op.label_smoothing);
  });
  add_rules<LinearCrossEntropyOp<T, D>>([](RecordedStep& step) {
    linear_cross_entropy_rule(step, step.as<LinearCrossEntropyOp<T, D>>().smoothing);
  });
}

template <Floating T, DeviceTag D>
void add_attention() {
  add_rules<AttentionOp<T, D>>([](RecordedStep& step) {
    const auto& op = step.as<AttentionOp<T, D>>();
    const AttentionSettings settings{op.scale, op.causal, op.dropout};
    attention_rule(step, settings);
  });
  add_rules<VarlenAttentionOp<T, D>>([](RecordedStep& step) {
    const auto& op = step.as<VarlenAttentionOp<T, D>>();
    const AttentionSettings settings{op.scale, op.causal, op.dropout, op.queries, op.keys};
    attention_rule(step, settings);
  });
}

template <DeviceTag D, Floating... T>
void add_ops() {
  ((add_linear_ops<T, D>(), add_products<T, D>(), add_row_ops<T, D>(), add_attention<T, D>()), ...);
}

template <DeviceTag Device>
bool install() {
  static const KernelsOf<float, Device> in_float;
  static const KernelsOf<double, Device> in_double;
  Kernels::all().push_back(&in_float);
  Kernels::all().push_back(&in_double);

  add_built_in_functors();
  add_rules<CopyOperation>(&copy_rule);
  add_rules<ReshapeView>(&reshape_rule);
  add_rules<PermuteView>(&permute_rule);
  add_rules<SliceView>(&slice_rule);
  add_ops<Device, float, double, bf16, fp16>();

  static constexpr RecordedPasses passes{&recorded_backward, &recorded_gradients};
  recorded_passes = &passes;
  return true;
}

}  // namespace retape::detail::higher
