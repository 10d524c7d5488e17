#pragma once

#include <cmath>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include <retape/frontend.hpp>

#include "retape/train/batches.hpp"
#include "retape/train/metrics.hpp"
#include "retape/train/stop_signal.hpp"
#include "../../../examples/common/task.hpp"

namespace trainer {

inline std::vector<float> joined_over_ranks(const rt::dist::World& world,
                                            const std::vector<float>& own) {
  std::string bytes;
  for (const std::string& part : rt::dist::all_gather(
           world, {reinterpret_cast<const char*>(own.data()), own.size() * sizeof(float)})) {
    bytes += part;
  }
  std::vector<float> all(bytes.size() / sizeof(float));
  if (!all.empty()) std::memcpy(all.data(), bytes.data(), bytes.size());
  return all;
}

/// The ranks share the validation set, and each sample counts once. None after a signal to stop.
inline std::optional<Sums> validation_sums(Task& task, const Data& data, const Options& options,
                                           const rt::dist::World& world) {
  const rt::dist::Sampler sampler(world, data.size(Split::val),
                                  {.batch_size = options.batch_size, .shuffle = false});
  Index left = sampler.steps_per_epoch();
  Batches batches(data, Split::val, sampler, 0, left, options);
  for (; left > 0 && !stop_requested(); --left) task.validate(batches.next());
  const Sums own = task.take_sums();
  if (rt::dist::all_reduce(world, left) > 0) return std::nullopt;
  Sums all;
  all.loss = rt::dist::all_reduce(world, own.loss);
  all.items = rt::dist::all_reduce(world, own.items);
  all.correct = rt::dist::all_reduce(world, own.correct);
  all.predictions = joined_over_ranks(world, own.predictions);
  all.targets = joined_over_ranks(world, own.targets);
  std::string findings;
  nlohmann::json::to_cbor(own.findings, findings);
  for (const std::string& part : rt::dist::all_gather(world, findings)) {
    for (nlohmann::json& each : nlohmann::json::from_cbor(part))
      all.findings.push_back(std::move(each));
  }
  return all;
}

/// With nothing to predict, the loss and the measures are NaN, which the files leave out.
inline ValMetrics validation_metrics(const Sums& sums, const Data& data, Index step) {
  const auto require_finite = [&](double loss) {
    rt::require(std::isfinite(loss), "validation", "the loss after step ", step, " is ", loss);
  };
  require_finite(sums.loss);
  ValMetrics metrics{step, data.size(Split::val), sums.loss / sums.items, data.measures(sums)};
  if (metrics.measures.front().first == "val_loss") {
    require_finite(metrics.loss = metrics.measures.front().second);
    metrics.measures.erase(metrics.measures.begin());
  }
  return metrics;
}

}  // namespace trainer
