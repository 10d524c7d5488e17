// The bodies of fit.hpp. The loop's parts are in loop/, and what it writes and prints in output/.
#pragma once

#include <cmath>

#include "retape/autograd/diagnostics/anomaly.hpp"
#include "retape/train/fit.hpp"
#include "retape/train/loop/failed_writes.hpp"
#include "retape/train/loop/training.hpp"

namespace retape {

namespace detail::training {

inline void check_dataset(const AnyDataset& set, std::string_view name) {
  require(set.size >= 0, name, "its size is ", set.size);
  require(set.size == 0 || set.batch != nullptr, name, "it has no function to make a batch");
  require(set.size > 0 || set.batch == nullptr, name,
          "it has a function to make batches, but its size is 0");
  require(set.size == 0 || (set.items_per_sample > 0 && std::isfinite(set.items_per_sample)), name,
          "items_per_sample must be above 0, but it is ", set.items_per_sample);
}

/// Gives the optimizer its rate back however a run ends. A second `fit` would otherwise take the
/// last rate of this run's schedule for its peak.
struct KeepRate {
  optim::Optimizer& optimizer;
  double lr;

  ~KeepRate() { optimizer.set_lr(lr); }
};

RETAPE_INLINE train::Result run_training(const Task& task, optim::Optimizer& optimizer,
                                         const AnyData& data, const train::Options& options,
                                         const train::Hooks& hooks, const dist::World& world) {
  const Context context(options, hooks, world);
  const SurviveFailedWrites survive;
  const DetectAnomaly anomalies(options.detect_anomaly || detecting_anomalies);
  const KeepRate keep_rate{optimizer, optimizer.lr()};
  EarlierFits earlier(task.members(), context);
  if (earlier.must_stay_stopped()) {
    context.out() << "not started since a signal has stopped the fit before this one\n";
    return {.stopped = true};
  }
  return dist::fail_together(world, [&] {
    check_dataset(data.train, "data.train");
    check_dataset(data.val, "data.val");
    require(data.train.size > 0, "data.train", "it has no samples; to evaluate, call evaluate");
    const char* const needs_evaluations = options.eval_every         ? "--eval-every"
                                          : options.patience         ? "--patience"
                                          : !options.best_by.empty() ? "--best-by"
                                                                     : nullptr;
    if (needs_evaluations != nullptr && data.val.size == 0)
      fail(context.name(needs_evaluations), "it needs a validation set");
    if (earlier.same_place() && options.resume.empty()) {
      earlier.refuse_same_place("would put its saves where that one looks for its own");
    }
    print_setup(task, data, context);
    return Training(task, optimizer, data, context, earlier).run();
  });
}

RETAPE_INLINE train::Result run_evaluation(const Task& task, const AnyData& data,
                                           const train::Options& options, const train::Hooks& hooks,
                                           const dist::World& world) {
  const Context context(options, hooks, world);
  const SurviveFailedWrites survive;
  const DetectAnomaly anomalies(options.detect_anomaly || detecting_anomalies);
  return dist::fail_together(world, [&] {
    check_dataset(data.val, "data.val");
    require(data.val.size > 0, "data.val", "it has no samples to evaluate");
    const EarlierFits earlier(task.members(), context);
    require(options.resume.empty() || earlier.trained(), context.name("--resume"),
            "an evaluation takes the model as it is; load the weights first");
    Modes modes(task);
    if (hooks.load) {
      earlier.refuse_second_load();
      hooks.load();
    }
    modes.set_training(false);
    print_setup(task, data, context);
    return evaluate_alone(task, data.val, context);
  });
}

}  // namespace detail::training

RETAPE_INLINE std::optional<std::map<std::string, std::string>> train::resumed_settings(
    const Options& options, const dist::World& world) {
  // Resuming itself warns of a damaged save.
  const auto saved = detail::training::save_to_resume(options, world, {.warn = nullptr});
  if (!saved || !saved->notes().contains("flags")) return std::nullopt;
  return saved->notes()["flags"].get<std::map<std::string, std::string>>();
}

}  // namespace retape
