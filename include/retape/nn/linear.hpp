// The fully connected layer. nn/lora.hpp can give it a low-rank adapter.
#pragma once

#include <cmath>

#include "retape/nn/activation.hpp"
#include "retape/nn/init.hpp"
#include "retape/ops/dropout.hpp"
#include "retape/ops/fused_linear.hpp"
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

  /// Adds what the adapter makes of `x` to `y`, if there is an adapter.
  Tensor<T, Device> add_adapter(const Tensor<T, Device>& x, const Tensor<T, Device>& y) const;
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
  if (!lora_a.defined()) return y;
  return y + linear(linear(x, lora_a), lora_b) * detail::Access::state(lora_b)->adapter_scale;
}

// Nearly every program has this layer, so retape::compiled holds it.
#if defined(RETAPE_COMPILED) && !defined(__CUDACC__)
extern template struct Linear<float>;
extern template struct Linear<bf16>;
#endif

}  // namespace retape::nn
