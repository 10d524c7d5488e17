// How many steps a run has, which samples each takes, and at which learning rate.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "retape/dist/sampler.hpp"
#include "retape/train/loop/context.hpp"
#include "retape/train/task.hpp"

namespace retape::detail::training {

class Plan {
 public:
  /// `optimizer_lr` is the peak rate unless the options give one.
  Plan(const AnyDataset& set, double optimizer_lr, const Context& context)
      : sampler(context.world, set.size,
                {.batch_size = context.options.batch_size,
                 .accum_steps = context.options.accum_steps,
                 .shuffle = context.options.shuffle && !set.shuffles_itself,
                 .seed = context.options.seed,
                 .drop_last = context.options.drop_last}),
        samples_(set.size),
        options_(context.options),
        hooks_(context.hooks),
        rates_{.lr = options_.lr.value_or(optimizer_lr),
               .warmup = options_.warmup,
               .schedule = options_.schedule,
               .clip_grad_norm = options_.clip_grad_norm} {
    const auto refuse_if = [&](bool set, const char* flag) {
      require(!set || !hooks_.lr, context.name(flag),
              "it would have no effect, since the program's hook lr sets the rate; leave it out");
    };
    refuse_if(options_.lr.has_value(), "--lr");
    refuse_if(options_.warmup != 0, "--warmup");
    refuse_if(options_.schedule != optim::Decay::constant, "--schedule");
  }

  /// Call it before `resume`, so that the hook sees the length of a run that starts afresh.
  void choose_rates(const io::SavedState* resumed) {
    if (!hooks_.choose_rates) return;
    rates_ = hooks_.choose_rates(total_steps(), resumed);
    const auto prefer = [&](auto& chosen, auto option, bool set) {
      if (set && std::exchange(chosen, option) != option) rates_.description.clear();
    };
    prefer(rates_.lr, options_.lr.value_or(0), options_.lr.has_value());
    prefer(rates_.warmup, options_.warmup, options_.warmup != 0 || given("--warmup"));
    prefer(rates_.schedule, options_.schedule,
           options_.schedule != optim::Decay::constant || given("--schedule"));
    prefer(rates_.clip_grad_norm, options_.clip_grad_norm,
           options_.clip_grad_norm != 0 || given("--clip-grad-norm"));
  }

  Index total_steps() const {
    if (!options_.epochs && options_.max_steps) return *options_.max_steps;
    const Index steps = sampler.steps_for_epochs(options_.epochs.value_or(1));
    return std::min(steps, options_.max_steps.value_or(steps));
  }

  /// The most batches that one rank has in a step.
  Index batches_per_step() const {
    return std::min(options_.accum_steps, samples_ / options_.batch_size + 1);
  }

  bool evaluates_after(Index steps_done) const {
    return sampler.place(steps_done).offset == 0 || steps_done >= total_steps() ||
           (options_.eval_every && steps_done % *options_.eval_every == 0);
  }

  double lr(Index steps_done) const {
    if (hooks_.lr) {
      const double rate = hooks_.lr(steps_done, total_steps());
      require(std::isfinite(rate) && rate >= 0, "the hook lr", "it gave ", rate, " after step ",
              steps_done);
      return rate;
    }
    const optim::LrSchedule schedule{.lr = rates_.lr,
                                     .warmup_steps = rates_.warmup,
                                     .total_steps = total_steps() + shift_,
                                     .decay = rates_.schedule};
    return schedule(steps_done + shift_);
  }

  const train::Rates& rates() const { return rates_; }

  /// What a save needs for `resume`.
  nlohmann::json notes(Index step) const {
    const dist::DataPlace place = sampler.place(step);
    return {{"epoch", place.epoch},
            {"offset", place.offset},
            {"samples_per_step", sampler.samples_per_step()},
            {"steps_left", total_steps() - step},
            {"schedule_shift", shift_}};
  }

  void resume(Index step, const nlohmann::json& notes) {
    dist::DataPlace place{notes.at("epoch").get<Index>(), notes.at("offset").get<Index>()};
    if (place.offset >= samples_) place = dist::DataPlace{place.epoch + 1, 0};  // the data shrank
    sampler.resume(step, place);
    if (step < rates_.warmup) return;
    shift_ = std::max(notes.at("schedule_shift").get<Index>(), rates_.warmup - step);
    const auto left = notes.at("steps_left").get<double>();
    if (notes.at("samples_per_step") == sampler.samples_per_step() || left <= 0) return;
    // Steps of another size: the decay goes on from the same rate, over the steps that are left.
    const double stretch = static_cast<double>(std::max<Index>(total_steps() - step, 1)) / left;
    const auto decayed = static_cast<double>(step + shift_ - rates_.warmup);
    shift_ = rates_.warmup + std::llround(decayed * stretch) - step;
  }

  dist::Sampler sampler;

 private:
  bool given(const std::string& flag) const {
    const auto setting = options_.settings.find(flag);
    return setting != options_.settings.end() && setting->second != train::not_given;
  }

  Index samples_;
  const train::Options& options_;
  const train::Hooks& hooks_;
  train::Rates rates_;
  Index shift_ = 0;  ///< how far the schedule is ahead of the count of steps
};

}  // namespace retape::detail::training
