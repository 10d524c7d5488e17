// How many steps a run has, which samples each takes, and at which learning rate.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include <retape/frontend.hpp>

#include "optimization.hpp"
#include "options.hpp"

namespace trainer {

class Plan {
 public:
  Plan(const rt::dist::World& world, const Data& data, const Options& options)
      : sampler(world, data.size(Split::train),
                {.batch_size = options.batch_size,
                 .accum_steps = options.accum_steps,
                 .shuffle = !options.no_shuffle && !data.shuffles_itself(),
                 .seed = options.seed}),
        samples_(data.size(Split::train)),
        options_(options) {}

  Index total_steps() const {
    if (!options_.epochs && options_.max_steps) return *options_.max_steps;
    const Index steps = sampler.steps_for_epochs(options_.epochs.value_or(1));
    return std::min(steps, options_.max_steps.value_or(steps));
  }

  bool ends_epoch(Index steps_done) const {
    return sampler.place(steps_done).offset == 0 || steps_done >= total_steps();
  }

  double lr(Index steps_done) const {
    return make_schedule(total_steps() + shift_, options_)(steps_done + shift_);
  }

  nlohmann::json notes(Index step) const {
    const rt::dist::DataPlace place = sampler.place(step);
    return {{"epoch", place.epoch},
            {"offset", place.offset},
            {"samples_per_step", sampler.samples_per_step()},
            {"steps_left", total_steps() - step},
            {"schedule_shift", shift_}};
  }

  void resume(Index step, const nlohmann::json& notes) {
    rt::dist::DataPlace place{notes.at("epoch").get<Index>(), notes.at("offset").get<Index>()};
    if (place.offset >= samples_) place = {place.epoch + 1, 0};  // the data has shrunk
    sampler.resume(step, place);
    if (step < options_.warmup) return;
    shift_ = std::max(notes.at("schedule_shift").get<Index>(), options_.warmup - step);
    const auto left = notes.at("steps_left").get<double>();
    if (notes.at("samples_per_step") == sampler.samples_per_step() || left <= 0) return;
    // Steps of another size: the decay goes on from the same rate, over the steps that are left.
    const double stretch = static_cast<double>(std::max<Index>(total_steps() - step, 1)) / left;
    const auto decayed = static_cast<double>(step + shift_ - options_.warmup);
    shift_ = options_.warmup + std::llround(decayed * stretch) - step;
  }

  rt::dist::Sampler sampler;

 private:
  Index samples_;
  const Options& options_;
  Index shift_ = 0;  ///< of the schedule against the steps
};

}  // namespace trainer
