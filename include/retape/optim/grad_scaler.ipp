#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "retape/optim/grad_scaler.hpp"

namespace retape::optim {

RETAPE_INLINE GradScaler::GradScaler(GradScalerOptions options)
    : options_(options), scale_(options.enabled ? options.init_scale : 1) {
  require(options.init_scale > 0 && std::isfinite(options.init_scale) &&
              options.growth_factor >= 1 && options.backoff_factor > 0 &&
              options.backoff_factor <= 1 && options.growth_interval > 0,
          "GradScaler",
          "it needs a finite init_scale > 0, growth_factor >= 1, backoff_factor in (0, 1] and "
          "growth_interval > 0");
}

RETAPE_INLINE void GradScaler::unscale_(Optimizer& optimizer) {
  if (!options_.enabled) return;
  require(!unscaled_.contains(&optimizer), "GradScaler",
          "this optimizer's gradients were already unscaled; call update() after each step");
  detail::scale_gradients(optimizer.parameters(), 1 / scale_);
  unscaled_.emplace(&optimizer, Unscaled{grad_norm(optimizer.parameters())});
}

RETAPE_INLINE bool GradScaler::step(Optimizer& optimizer) {
  if (options_.enabled) {
    if (!unscaled_.contains(&optimizer)) unscale_(optimizer);
    Unscaled& entry = unscaled_.at(&optimizer);
    require(!std::exchange(entry.stepped, true), "GradScaler",
            "this optimizer has already stepped; call update() after each step");
    if (!entry.finite()) return false;
  }
  optimizer.step();
  return true;
}

RETAPE_INLINE void GradScaler::update() {
  if (!options_.enabled) return;
  require(!unscaled_.empty(), "GradScaler", "update() needs a step() before it");
  if (!std::ranges::all_of(unscaled_, [](auto& entry) { return entry.second.finite(); })) {
    // Gradients are divided by the scale in float, so its reciprocal must stay finite there.
    scale_ = std::max<double>(scale_ * options_.backoff_factor, std::numeric_limits<float>::min());
    growth_tracker_ = 0;
  } else if (++growth_tracker_ >= options_.growth_interval) {
    if (scale_ * options_.growth_factor <= std::numeric_limits<float>::max()) {
      scale_ *= options_.growth_factor;
    }
    growth_tracker_ = 0;
  }
  unscaled_.clear();
}

RETAPE_INLINE bool GradScaler::Unscaled::finite() {
  if (!known_finite) known_finite = std::isfinite(norm);
  return *known_finite;
}

}  // namespace retape::optim
