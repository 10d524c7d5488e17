// `predict`, which writes a line of JSON for each sample. docs/training.md is its manual.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <concepts>
#include <filesystem>
#include <functional>
#include <vector>

#include "retape/train/task.hpp"

namespace retape {

namespace detail::training {

using Predict = std::function<std::vector<nlohmann::json>(const void* batch)>;

std::filesystem::path run_prediction(const Members& members, const AnyDataset& set,
                                     const Predict& predict, const train::Options& options,
                                     const dist::World& world);

}  // namespace detail::training

namespace train {

/// Writes predictions.jsonl in the run's folder, and returns its path. `predict_batch` returns one
/// value for each of a batch's samples, and runs in evaluation mode without gradients. Every rank
/// calls this, and the lines are in the order of the samples on any number of ranks.
template <DeviceTag Device = Cpu, detail::Walkable Model, std::move_constructible Batch,
          std::invocable<const Batch&> F>
std::filesystem::path predict(Model& model, const Dataset<Batch>& set, const F& predict_batch,
                              const Options& options = {}) {
  namespace training = detail::training;
  return training::run_prediction(
      detail::members_of(model), training::erased(set),
      [&](const void* batch) { return predict_batch(*static_cast<const Batch*>(batch)); }, options,
      training::PreparedDevice<Device>(options).world);
}

}  // namespace train
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/train/predict.ipp"
#endif
