#pragma once

#include <array>

#include "retape/optim/optimizer.hpp"

namespace retape::optim {

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

/// Adam with decoupled weight decay, in one pass over each parameter.
class AdamW final : public Optimizer {
 public:
  explicit AdamW(ParameterList parameters, AdamWOptions options = {})
      : Optimizer("AdamW", std::move(parameters), options.lr, options.weight_decay, 2),
        rule_{options.betas[0], options.betas[1], checked(options.eps, "eps")} {
    for (const double beta : options.betas) {
      require(beta >= 0 && beta < 1, "AdamW", "a beta must lie in [0, 1), but it is ", beta);
    }
  }

 private:
  void update(const detail::UpdateKernels& kernels,
              std::span<const detail::UpdateTask> tasks) const override {
    kernels.adamw(tasks, rule_);
  }

  detail::AdamwRule rule_;
};

}  // namespace retape::optim
