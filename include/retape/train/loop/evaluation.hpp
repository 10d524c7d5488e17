// One pass over the validation set, and the report of it.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "retape/autograd/tape/budget_hooks.hpp"
#include "retape/train/fit.hpp"
#include "retape/train/loop/batches.hpp"
#include "retape/train/loop/budget_scope.hpp"
#include "retape/train/loop/modes.hpp"
#include "retape/train/loop/stop_signals.hpp"
#include "retape/train/output/summary.hpp"

namespace retape::detail::training {

/// The model must be in evaluation mode. The ranks share the samples, and each sample counts once.
/// Returns nothing if `signals` is given and one of them cut the pass short.
inline std::optional<train::Totals> validate(const Task& task, const AnyDataset& set,
                                             const Context& context, const StopSignals* signals) {
  const dist::Sampler sampler(context.world, set.size,
                              {.batch_size = context.options.batch_size, .shuffle = false});
  Index left = sampler.steps_per_epoch();
  Batches batches(set, sampler, 0, left, 1, context.options.workers);
  MetricsCollector metrics(train::Split::val);
  for (; left > 0 && (signals == nullptr || !signals->received()); --left) {
    const auto run = [&] { task.validate(batches.next(), metrics); };
    left == sampler.steps_per_epoch() ? run_first_batch(run) : run();
  }
  if (dist::all_reduce(context.world, left) > 0) return std::nullopt;
  return metrics.reduce(context.world);
}

/// With no items at all, the loss and the means are NaN, which the files show as null.
inline ValMetrics validation_metrics(const train::Totals& totals, Index samples, Index step,
                                     const train::Hooks& hooks) {
  const auto require_finite = [&](double loss) {
    require(std::isfinite(loss), "validation", "the loss after step ", step, " is ", loss);
  };
  if (totals.items() > 0) require_finite(totals.loss());
  const OutsideBudget not_the_model;
  ValMetrics metrics{step, samples, totals.loss(), totals.means()};
  for (auto& measure : hooks.measures ? hooks.measures(totals) : train::Scalars()) {
    if (measure.first == "loss") {
      require_finite(metrics.loss = measure.second);
    } else {
      metrics.measures.push_back(std::move(measure));
    }
  }
  return metrics;
}

inline std::map<std::string, double> by_key(const ValMetrics& metrics) {
  std::map<std::string, double> values;
  for (const auto& [key, value] : metrics.keyed()) values[key] = value;
  return values;
}

/// Evaluates within a run, and leaves no trace in a file or in the generator. Returns nothing if a
/// signal cut it short.
inline std::optional<std::map<std::string, double>> try_evaluation(const Task& task, Modes& modes,
                                                                   const AnyDataset& set,
                                                                   Index step,
                                                                   const Context& context,
                                                                   const StopSignals* signals) {
  const ScopedValue undisturbed(default_generator(), default_generator());
  modes.set_training(false);
  std::optional<std::map<std::string, double>> values;
  if (const auto totals = validate(task, set, context, signals)) {
    values = by_key(validation_metrics(*totals, set.size, step, context.hooks));
  }
  modes.set_training(true);
  return values;
}

/// The hook `measures` may give each rank other numbers, and the ranks must decide alike.
inline std::map<std::string, double> of_first_rank(const std::map<std::string, double>& values,
                                                   const dist::World& world) {
  std::string own;
  nlohmann::json::to_cbor(values, own);
  return nlohmann::json::from_cbor(dist::all_gather(world, own).front())
      .get<std::map<std::string, double>>();
}

/// An evaluation with no training. In the folder of a training run, it adds to what is there.
inline train::Result evaluate_alone(const Task& task, const AnyDataset& set,
                                    const Context& context) {
  const std::unique_ptr<RunFolder> folder = RunFolder::take(context.options.output, context);
  const BudgetScope budget(context);
  const train::Totals totals = validate(task, set, context, nullptr).value();
  const ValMetrics metrics = validation_metrics(totals, set.size, 0, context.hooks);
  MetricsFiles files;
  if (folder) {
    const RunFolder::Files results = folder->results_of(totals);
    if (folder->has_training_run()) {
      if (!results.empty()) folder->set_results_aside();
      files.open_to_add(*folder);
    } else {
      folder->set_earlier_run_aside(std::nullopt, false);
      files.open(*folder, std::nullopt);
    }
    folder->write_results(results);
  }
  files.write(metrics);
  print_validation(metrics, context);
  context.out() << task.take_routes();
  return {.output = context.options.output, .metrics = by_key(metrics)};
}

}  // namespace retape::detail::training
