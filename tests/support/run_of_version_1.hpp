// The run whose save is fixtures/state_v1. It has something in every part of the format, and must
// stay as it is: it stands for a program that was written against the first release.
#pragma once

#include <vector>

#include <retape/io/save_history.hpp>
#include <retape/retape.hpp>

namespace retape::testing {

struct RunOfVersion1 {
  struct Model {
    Model() { nn::add_lora(*this, {.rank = 2, .alpha = 4, .targets = {"up"}}); }

    void visit(auto& member) {
      member("up", up);
      member("norm", norm);
      member("down", down);
      member("gain", gain);
    }

    nn::Linear<float> up{3, 4, false};
    nn::BatchNorm<float> norm{4};
    nn::Linear<float> down{4, 2};
    Parameter<bf16> gain = ones<bf16>({1});
  };

  io::TrainingState state() {
    return {.parameters = parameters,
            .optimizers = {&adamw, &sgd},
            .scaler = &scaler,
            .parallel = &parallel,
            .generators = {&data}};
  }

  /// Numbers that between them depend on all of the state.
  std::vector<double> step() {
    const auto x = randn<float>({8, 3}, &data);
    const auto y = model.down(dropout(model.norm(model.up(x)), 0.25));
    const Tensor<float> loss = mse_loss(y, x.narrow(1, 0, 2)) + sum(cast<float>(model.gain));
    parallel.backward(scaler.scale(loss));
    scaler.step(adamw);
    scaler.step(sgd);
    scaler.update();
    nn::zero_grad(model);
    return {loss.item(), sum(model.norm.running_var).item(), scaler.get_scale()};
  }

  Model model;
  ParameterList parameters = nn::parameters(model);
  dist::DataParallel parallel{dist::local_world(), parameters};
  optim::AdamW adamw{parameters.matching("[ug]*"), {.lr = 0.003}};
  optim::SGD sgd{parameters.matching("[nd]*"), {.lr = 0.05, .momentum = 0.9}};
  optim::GradScaler scaler{{.init_scale = 4, .growth_interval = 3}};
  Generator data{7};
};

}  // namespace retape::testing
