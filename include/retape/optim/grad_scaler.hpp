#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <unordered_map>
#include <utility>

#include "retape/optim/optimizer.hpp"

namespace retape::optim {

struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  /// The scale grows after this many steps in a row without an overflow.
  Index growth_interval = 2000;
  /// With false, `step` simply steps and everything else does nothing.
  bool enabled = true;
};

/// Dynamic loss scaling, which keeps small fp16 gradients from becoming zero:
/// `scaler.scale(loss).backward(); scaler.step(optimizer); scaler.update();`
class GradScaler {
 public:
  explicit GradScaler(GradScalerOptions options = {})
      : options_(options), scale_(options.enabled ? options.init_scale : 1) {
    require(options.init_scale > 0 && std::isfinite(options.init_scale) &&
                options.growth_factor >= 1 && options.backoff_factor > 0 &&
                options.backoff_factor <= 1 && options.growth_interval > 0,
            "GradScaler",
            "it needs a finite init_scale > 0, growth_factor >= 1, backoff_factor in (0, 1] and "
            "growth_interval > 0");
  }

  /// The current factor; 1 if it is not enabled.
  double get_scale() const { return scale_; }

  /// The loss times that factor, in the wide type.
  template <FloatingTensor X>
  Tensor<Wide<ElementOf<X>>, DeviceOf<X>> scale(const X& loss) const {
    return cast<Wide<ElementOf<X>>>(loss) * scale_;
  }

  /// Divides the gradients by the scale, so that they can be clipped before `step`.
  void unscale_(Optimizer& optimizer) {
    if (!options_.enabled) return;
    require(!rounds_.contains(&optimizer), "GradScaler",
            "this optimizer's gradients were already unscaled; call update() after each step");
    detail::scale_gradients(optimizer.parameters(), 1 / scale_);
    rounds_.emplace(&optimizer, Round{grad_norm(optimizer.parameters())});
  }

  /// Steps unless a gradient overflowed, and says whether it did step.
  bool step(Optimizer& optimizer) {
    if (options_.enabled) {
      if (!rounds_.contains(&optimizer)) unscale_(optimizer);
      Round& round = rounds_.at(&optimizer);
      require(!std::exchange(round.stepped, true), "GradScaler",
              "this optimizer has already stepped; call update() after each step");
      if (!round.finite()) return false;
    }
    optimizer.step();
    return true;
  }

  /// Ends the step: shrinks the scale after an overflow, and grows it after a long calm.
  void update() {
    if (!options_.enabled) return;
    require(!rounds_.empty(), "GradScaler", "update() needs a step() before it");
    if (!std::ranges::all_of(rounds_, [](auto& round) { return round.second.finite(); })) {
      // Gradients are divided by the scale in float, so its reciprocal must stay finite there.
      scale_ =
          std::max<double>(scale_ * options_.backoff_factor, std::numeric_limits<float>::min());
      calm_steps_ = 0;
    } else if (++calm_steps_ >= options_.growth_interval) {
      if (scale_ * options_.growth_factor <= std::numeric_limits<float>::max()) {
        scale_ *= options_.growth_factor;
      }
      calm_steps_ = 0;
    }
    rounds_.clear();
  }

 private:
  friend detail::Resumption;

  struct Round {
    GradNorm norm;
    std::optional<bool> known_finite{};
    bool stepped = false;

    /// Reading the norm waits for a GPU, so it is read late, and once.
    bool finite() {
      if (!known_finite) known_finite = std::isfinite(norm);
      return *known_finite;
    }
  };

  GradScalerOptions options_;
  double scale_;
  Index calm_steps_ = 0;
  std::unordered_map<const Optimizer*, Round> rounds_;
};

}  // namespace retape::optim
