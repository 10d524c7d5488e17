// Stochastic gradient descent, as `torch.optim.SGD` has it without dampening.
#pragma once

#include <array>
#include <cmath>
#include <string_view>

#include "retape/optim/optimizer.hpp"

namespace retape::optim {

/// SGD's options, which are also its rule.
struct SGDOptions {
  static constexpr std::string_view name = "SGD";

  double lr = 1e-3;
  double momentum = 0;
  /// The decay is added to the gradient, as in PyTorch.
  double weight_decay = 0;
  bool nesterov = false;

  std::array<State, 1> state() const {
    require(momentum >= 0 && std::isfinite(momentum), name,
            "momentum must be finite and not negative, but it is ", momentum);
    require(!nesterov || momentum > 0, name, "nesterov needs a momentum");
    return {State{.name = "momentum_buffer", .enabled = momentum != 0}};
  }

  template <class T>
  RETAPE_HOST_DEVICE void update_element(T& weight, T gradient, T& buffer, Step /*step*/) const {
    const auto mu = static_cast<T>(momentum);
    const T decayed = gradient + static_cast<T>(weight_decay) * weight;
    buffer = mu * buffer + decayed;
    weight -= static_cast<T>(lr) * detail::pick(nesterov, decayed + mu * buffer, buffer);
  }
};

using SGD = RuleOptimizer<SGDOptions>;

}  // namespace retape::optim

#ifdef RETAPE_COMPILED
extern template bool retape::detail::add_kernels<retape::optim::SGDOptions, retape::Cpu>();
#endif
