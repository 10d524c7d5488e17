#pragma once

#include <retape/retape.hpp>

namespace endurance_tests {

namespace rt = retape;

/// A step with a little of everything that keeps state: dropout, a segment, a reducer, moments.
class TinyRun {
 public:
  float step(rt::Index length) {
    const auto x = rt::randn<float>({2, length, width});
    const rt::Tensor<float> hidden = rt::checkpoint([&] { return block_(x); });
    const auto loss = rt::mse_loss(block_(hidden), x);
    parallel_.backward(loss);
    optimizer_.step();
    optimizer_.zero_grad();
    return loss.item();
  }

 private:
  static constexpr rt::Index width = 8;

  rt::nn::TransformerBlock<float> block_{width, 2, 16, {.dropout = 0.1, .attention_dropout = 0.1}};
  rt::dist::DataParallel parallel_{rt::dist::local_world(), rt::nn::parameters(block_)};
  rt::optim::AdamW optimizer_{rt::nn::parameters(block_)};
};

}  // namespace endurance_tests
