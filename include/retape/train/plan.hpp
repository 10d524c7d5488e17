// How many steps a run has, which samples each takes, and at which learning rate.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <string>

#include <retape/frontend.hpp>

#include "../../../examples/common/data.hpp"
#include "retape/train/options.hpp"
#include "../../../examples/common/rates.hpp"

namespace trainer {

class Plan {
 public:
  Plan(const rt::dist::World& world, const Data& data, Start start, const Options& options)
      : sampler(world, data.size(Split::train),
                {.batch_size = options.batch_size,
                 .accum_steps = options.accum_steps,
                 .shuffle = !options.no_shuffle && !data.shuffles_itself(),
                 .seed = options.seed}),
        samples_(data.size(Split::train)),
        options_(options),
        rates_(choose_rates(start, total_steps(), options)),
        source_(options.lr ? "" : rt::detail::join(", the default for ", start.name())) {}

  Index total_steps() const {
    if (!options_.epochs && options_.max_steps) return *options_.max_steps;
    const Index steps = sampler.steps_for_epochs(options_.epochs.value_or(1));
    return std::min(steps, options_.max_steps.value_or(steps));
  }

  bool ends_epoch(Index steps_done) const {
    return sampler.place(steps_done).offset == 0 || steps_done >= total_steps();
  }

  double lr(Index steps_done) const {
    return rates_.over(total_steps() + shift_)(steps_done + shift_);
  }

  const Rates& rates() const { return rates_; }
  std::string rates_description() const { return rates_.text(options_) + source_; }

  nlohmann::json notes(Index step) const {
    const rt::dist::DataPlace place = sampler.place(step);
    return {{"epoch", place.epoch},
            {"offset", place.offset},
            {"samples_per_step", sampler.samples_per_step()},
            {"steps_left", total_steps() - step},
            {"schedule_shift", shift_},
            {"rates", rates_},
            {"default_lr", !options_.lr}};
  }

  /// `last_lr` is the rate of the saved step.
  void resume(Index step, const nlohmann::json& notes, double last_lr) {
    rt::dist::DataPlace place{notes.at("epoch").get<Index>(), notes.at("offset").get<Index>()};
    if (place.offset >= samples_) place = {place.epoch + 1, 0};  // the data has shrunk
    sampler.resume(step, place);
    keep_default_rates(step, notes, last_lr);
    if (step < rates_.warmup) return;
    shift_ = std::max(notes.at("schedule_shift").get<Index>(), rates_.warmup - step);
    const auto left = notes.at("steps_left").get<double>();
    if (notes.at("samples_per_step") == sampler.samples_per_step() || left <= 0) return;
    // Steps of another size: the decay goes on from the same rate, over the steps that are left.
    const double stretch = static_cast<double>(std::max<Index>(total_steps() - step, 1)) / left;
    const auto decayed = static_cast<double>(step + shift_ - rates_.warmup);
    shift_ = rates_.warmup + std::llround(decayed * stretch) - step;
  }

  rt::dist::Sampler sampler;

 private:
  /// A default depends on the release and on the run's length, so a run keeps those it began with.
  void keep_default_rates(Index step, const nlohmann::json& notes, double last_lr) {
    if (options_.lr || !notes.value("default_lr", true)) return;
    source_ = ", as in the saved run";
    if (notes.contains("rates")) {
      rates_ = notes["rates"].get<Rates>().with_flags(options_);
      return;
    }
    // A save of release 0.1 has only its last rate, which the schedule leads back to the peak.
    const Index done = step + notes.at("schedule_shift").get<Index>();
    const auto shares = Rates::plain(1, options_).over(done + notes.at("steps_left").get<Index>());
    rates_ = Rates::plain(last_lr / shares(done - 1), options_);
  }

  Index samples_;
  const Options& options_;
  Rates rates_;
  std::string source_;
  Index shift_ = 0;  ///< of the schedule against the steps
};

}  // namespace trainer
