// How many steps a run has, and which samples each takes.
#pragma once

#include <algorithm>

#include <retape/retape.hpp>

#include "options.hpp"

namespace trainer {

struct Plan {
  Plan(const rt::dist::World& world, Index samples, const Options& options)
      : sampler(world, samples,
                {.batch_size = options.batch_size,
                 .accum_steps = options.accum_steps,
                 .shuffle = !options.no_shuffle,
                 .seed = options.seed}),
        total_steps(options.max_steps.value_or(sampler.steps_per_epoch())) {
    if (!options.epochs) return;
    const Index steps = *options.epochs * sampler.steps_per_epoch();
    total_steps = std::min(steps, options.max_steps.value_or(steps));
  }

  bool ends_epoch(Index steps_done) const {
    return steps_done % sampler.steps_per_epoch() == 0 || steps_done == total_steps;
  }

  rt::dist::Sampler sampler;
  Index total_steps;
};

}  // namespace trainer
