#pragma once

#include <cmath>

#include "retape/nn/init.hpp"
#include "retape/ops/linear.hpp"

namespace retape::nn {

template <Floating T, DeviceTag Device = Cpu>
struct Linear {
  Parameter<T, Device> weight;  ///< [out_features, in_features]
  Parameter<T, Device> bias;

  Linear() = default;

  /// Both are uniform within 1 / sqrt(in_features).
  Linear(Index in_features, Index out_features, bool with_bias = true)
      : weight(zeros<T, Device>({out_features, in_features})) {
    const double bound = in_features > 0 ? 1 / std::sqrt(static_cast<double>(in_features)) : 0;
    init::uniform_(weight, -bound, bound);
    if (!with_bias) return;
    bias = zeros<T, Device>({out_features});
    init::uniform_(bias, -bound, bound);
  }

  void visit(auto& member) {
    member("weight", weight);
    member("bias", bias);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const { return linear(x, weight, bias); }
};

}  // namespace retape::nn
