// The learning rate as a function of the step.
#pragma once

#include <cstdint>
#include <numbers>

#include "retape/core/shape.hpp"

namespace retape::optim {

/// How the rate falls after its warm-up.
enum class Decay : std::uint8_t { constant, linear, cosine };

/// A linear warm-up to `lr`, then a decay that reaches `final_lr` at `total_steps`. It has no
/// state: `optimizer.set_lr(schedule(step))`.
struct LrSchedule {
  double lr = 1e-3;
  Index warmup_steps = 0;
  Index total_steps = 0;
  Decay decay = Decay::constant;
  double final_lr = 0;

  /// Returns the rate after `step` finished steps. Warm-up starts at `lr / warmup_steps`, not at 0.
  double operator()(Index step) const;
};

}  // namespace retape::optim

#ifndef RETAPE_COMPILED
#include "retape/optim/lr_schedule.ipp"
#endif
