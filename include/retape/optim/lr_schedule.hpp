#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "retape/core/shape.hpp"

namespace retape::optim {

/// The course of the rate after its warm-up.
enum class Decay : std::uint8_t { constant, linear, cosine };

/// A linear warm-up to `lr`, then a decay that reaches `final_lr` at `total_steps`. It has no
/// state: `optimizer.set_lr(schedule(step))`.
struct LrSchedule {
  double lr = 1e-3;
  Index warmup_steps = 0;
  Index total_steps = 0;
  Decay decay = Decay::constant;
  double final_lr = 0;

  /// The rate after `step` finished steps. Warm-up starts at `lr / warmup_steps`, not at 0.
  double operator()(Index step) const {
    require(step >= 0 && warmup_steps >= 0, "LrSchedule", "step ", step, " and warmup_steps ",
            warmup_steps, " must not be negative");
    require(decay == Decay::constant || total_steps > 0, "LrSchedule", "a decay needs total_steps");
    if (step < warmup_steps) {
      return lr * static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
    }
    if (decay == Decay::constant) return lr;
    const double done = step >= total_steps ? 1
                                            : static_cast<double>(step - warmup_steps) /
                                                  static_cast<double>(total_steps - warmup_steps);
    return std::lerp(
        final_lr, lr,
        decay == Decay::linear ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2);
  }
};

}  // namespace retape::optim
