// The fully connected layer. nn/lora.hpp can give it a low-rank adapter.
#pragma once

#include <array>
#include <cmath>

#include "retape/nn/activation.hpp"
#include "retape/nn/init.hpp"
#include "retape/ops/concat.hpp"
#include "retape/ops/dropout.hpp"
#include "retape/ops/gated_linear.hpp"
#include "retape/ops/linear_cross_entropy.hpp"
#include "retape/tensor/arithmetic.hpp"

namespace retape::nn {

/// Maps [..., in_features] to [..., out_features].
template <Floating T, DeviceTag Device = Cpu>
struct Linear {
  Parameter<T, Device> weight;  ///< [out_features, in_features]
  Parameter<T, Device> bias;
  /// These two are undefined until `add_lora`. The layer then acts as `weight + alpha / rank * B
  /// A`.
  Parameter<T, Device> lora_a;  ///< [rank, in_features]
  Parameter<T, Device> lora_b;  ///< [out_features, rank]

  Linear() = default;

  /// The weight and the bias start uniform within 1 / sqrt(in_features).
  Linear(Index in_features, Index out_features, bool with_bias = true);

  /// Gives the layer normal weights and a bias of zeros, as transformers' models start.
  void initialize_normally(double stddev);

  void visit(auto& member) {
    member("weight", weight);
    member("bias", bias);
    member("lora_A.weight", lora_a);
    member("lora_B.weight", lora_b);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const;

  /// The layer as `fused_linear`. With an adapter, it takes the same steps as separate ops.
  Tensor<T, Device> fused(const Tensor<T, Device>& x,
                          const FusedLinearOptions<T, Device>& options) const;

  /// The layer as `gated_linear`.
  Tensor<T, Device> gated(const Tensor<T, Device>& gate, const Tensor<T, Device>& up,
                          const GatedLinearOptions<T, Device>& options) const;

  /// The layer and its loss as `linear_cross_entropy`.
  template <IndexTensor Labels>
  Tensor<Wide<T>, Device> cross_entropy(
      const Tensor<T, Device>& x, const Labels& labels,
      const LinearCrossEntropyOptions<Device>& options = {}) const {
    if (!lora_a.defined()) return linear_cross_entropy(x, weight, bias, labels, options);
    // An adapter is the same as more inputs, whose weights are B.
    const Tensor<T, Device> wider =
        concat({Tensor<T, Device>(weight), Tensor<T, Device>(lora_b)}, 1);
    return linear_cross_entropy(concat({x, scaled(linear(x, lora_a))}, -1), wider, bias, labels,
                                options);
  }

  /// Adds what the adapter makes of `x` to `y`, if there is an adapter.
  Tensor<T, Device> add_adapter(const Tensor<T, Device>& x, const Tensor<T, Device>& y) const;

 private:
  /// Applies alpha / rank to A's result, where it touches the fewest numbers.
  Tensor<T, Device> scaled(const Tensor<T, Device>& low_rank) const;
  Tensor<T, Device> add_through_b(const Tensor<T, Device>& low_rank,
                                  const Tensor<T, Device>& y) const;
};

template <Floating T, DeviceTag Device>
Linear<T, Device>::Linear(Index in_features, Index out_features, bool with_bias)
    : weight(Parameter<T, Device>::zeros({out_features, in_features})) {
  const double bound = in_features > 0 ? 1 / std::sqrt(static_cast<double>(in_features)) : 0;
  init::uniform_(weight, -bound, bound);
  if (!with_bias) return;
  bias = Parameter<T, Device>::zeros({out_features});
  init::uniform_(bias, -bound, bound);
}

template <Floating T, DeviceTag Device>
void Linear<T, Device>::initialize_normally(double stddev) {
  init::normal_(weight, 0, stddev);
  if (bias.defined()) init::constant_(bias, 0);
}

template <Floating T, DeviceTag Device>
Tensor<T, Device> Linear<T, Device>::operator()(const Tensor<T, Device>& x) const {
  return add_adapter(x, linear(x, weight, bias));
}

template <Floating T, DeviceTag Device>
Tensor<T, Device> Linear<T, Device>::fused(const Tensor<T, Device>& x,
                                           const FusedLinearOptions<T, Device>& options) const {
  if (!lora_a.defined()) return fused_linear(x, weight, bias, options);
  Tensor<T, Device> y =
      dropout((*this)(options.input_activation ? activate(x, *options.input_activation) : x),
              options.dropout_p, true, options.generator);
  if (!options.residual.defined()) return y;
  detail::check_residual(options.residual.shape(), y.shape());
  return options.residual + y;
}

template <Floating T, DeviceTag Device>
Tensor<T, Device> Linear<T, Device>::add_adapter(const Tensor<T, Device>& x,
                                                 const Tensor<T, Device>& y) const {
  return lora_a.defined() ? add_through_b(linear(x, lora_a), y) : y;
}

template <Floating T, DeviceTag Device>
Tensor<T, Device> Linear<T, Device>::gated(const Tensor<T, Device>& gate,
                                           const Tensor<T, Device>& up,
                                           const GatedLinearOptions<T, Device>& options) const {
  Tensor<T, Device> y = gated_linear(gate, up, weight, bias, options);
  if (!lora_a.defined()) return y;
  return add_through_b(gated_linear(gate, up, lora_a, {}, {options.activation}), y);
}

template <Floating T, DeviceTag Device>
Tensor<T, Device> Linear<T, Device>::scaled(const Tensor<T, Device>& low_rank) const {
  const double scale = detail::Access::state(lora_b)->adapter_scale;
  return scale == 1 ? low_rank : Tensor<T, Device>(low_rank * scale);
}

template <Floating T, DeviceTag Device>
Tensor<T, Device> Linear<T, Device>::add_through_b(const Tensor<T, Device>& low_rank,
                                                   const Tensor<T, Device>& y) const {
  return fused_linear(scaled(low_rank), lora_b, {}, {.residual = y});
}

/// The results of three layers for one input, as one product: attention's queries, keys and values.
template <Floating T, DeviceTag Device>
std::array<Tensor<T, Device>, 3> project(const Tensor<T, Device>& x, const Linear<T, Device>& query,
                                         const Linear<T, Device>& key,
                                         const Linear<T, Device>& value) {
  using detail::as_weight;
  const auto [queries, keys, values] =
      detail::project<T, Device>(x, {as_weight(query.weight), query.bias, as_weight(key.weight),
                                     key.bias, as_weight(value.weight), value.bias});
  return {query.add_adapter(x, queries), key.add_adapter(x, keys), value.add_adapter(x, values)};
}

// Nearly every program has this layer, so retape::compiled holds it.
#if defined(RETAPE_COMPILED) && !defined(__CUDACC__)
extern template struct Linear<float>;
extern template struct Linear<bf16>;
#endif

}  // namespace retape::nn
