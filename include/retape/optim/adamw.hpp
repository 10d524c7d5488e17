// AdamW: Adam with decoupled weight decay, as `torch.optim.AdamW` has it.
#pragma once

#include <array>
#include <cmath>
#include <string_view>

#include "retape/optim/optimizer.hpp"

namespace retape::optim {

/// AdamW's options, which are also its rule.
struct AdamWOptions {
  static constexpr std::string_view name = "AdamW";

  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;

  std::array<State, 2> state() const {
    require(eps >= 0 && std::isfinite(eps), name, "eps must be finite and not negative, but it is ",
            eps);
    for (const double beta : betas) {
      require(beta >= 0 && beta < 1, name, "a beta must lie in [0, 1), but it is ", beta);
    }
    return {State{"exp_avg"}, State{"exp_avg_sq"}};
  }

  /// These are the same for all elements of a parameter, so they are computed once, in double.
  template <class T>
  struct Coefficients {
    T decay_factor, step_size, bias_correction2, one_minus_beta1, one_minus_beta2, beta2, eps;
  };

  template <class T>
  Coefficients<T> prepare(Step step) const {
    const auto number = static_cast<double>(step.number);
    return {.decay_factor = static_cast<T>(1 - lr * weight_decay),
            .step_size = static_cast<T>(lr / (1 - std::pow(betas[0], number))),
            .bias_correction2 = static_cast<T>(1 / std::sqrt(1 - std::pow(betas[1], number))),
            .one_minus_beta1 = static_cast<T>(1 - betas[0]),
            .one_minus_beta2 = static_cast<T>(1 - betas[1]),
            .beta2 = static_cast<T>(betas[1]),
            .eps = static_cast<T>(eps)};
  }

  template <class T>
  RETAPE_HOST_DEVICE void update_element(T& weight, T gradient, T& exp_avg, T& exp_avg_sq,
                                         const Coefficients<T>& c) const {
    exp_avg += c.one_minus_beta1 * (gradient - exp_avg);
    exp_avg_sq = c.beta2 * exp_avg_sq + c.one_minus_beta2 * gradient * gradient;
    weight = weight * c.decay_factor -
             c.step_size * exp_avg / (std::sqrt(exp_avg_sq) * c.bias_correction2 + c.eps);
  }
};

using AdamW = RuleOptimizer<AdamWOptions>;

}  // namespace retape::optim

#ifdef RETAPE_COMPILED
extern template bool retape::detail::add_kernels<retape::optim::AdamWOptions, retape::Cpu>();
#endif
