#pragma once

#include "retape/optim/optimizer.hpp"

namespace retape::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  /// Added to the gradient, as in PyTorch.
  double weight_decay = 0;
  bool nesterov = false;
};

/// `torch.optim.SGD` without dampening.
class SGD final : public Optimizer {
 public:
  explicit SGD(ParameterList parameters, SGDOptions options = {})
      : Optimizer("SGD", std::move(parameters), options.lr, options.weight_decay,
                  options.momentum != 0 ? 1 : 0),
        rule_{checked(options.momentum, "momentum"), options.nesterov} {
    require(!options.nesterov || options.momentum > 0, "SGD", "nesterov needs a momentum");
  }

 private:
  void update(const detail::UpdateKernels& kernels,
              std::span<const detail::UpdateTask> tasks) const override {
    kernels.sgd(tasks, rule_);
  }

  detail::SgdRule rule_;
};

}  // namespace retape::optim
