#pragma once

#include <vector>

#include <retape/retape.hpp>

namespace retape::testing {

/// Four checkpointed layers, whose parameters take 1 KiB of a bucket each.
struct Stack {
  std::vector<nn::Linear<double>> layers;

  Stack() {
    for (int k = 0; k < 4; ++k) layers.emplace_back(9, 9);
  }

  void visit(auto& member) { member("layers", layers); }

  Tensor<double> loss() const {
    Tensor<double> x = randn<double>({3, 9});
    for (const auto& layer : layers) x = checkpoint([&] { return layer(x) * tanh(layer(x)); });
    return sum(x);
  }
};

}  // namespace retape::testing
