#pragma once

#include <cmath>

#include "retape/optim/lr_schedule.hpp"

namespace retape::optim {

RETAPE_INLINE double LrSchedule::operator()(Index step) const {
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
  return std::lerp(final_lr, lr,
                   decay == Decay::linear ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2);
}

}  // namespace retape::optim
