// The last call of every trainer: from its task and its data to the loop of retape::train.
#pragma once

#include <algorithm>
#include <memory>

#include "model_task.hpp"
#include "recipe.hpp"

namespace trainer {

/// Beside a GPU the cores are idle, and two of them cannot prepare images fast enough. A worker
/// holds up to three batches of floats, and all workers together may hold 6 GiB.
inline Index useful_workers(const AnyData& data, const Options& options) {
  if (!options.on_gpu() || options.workers_given || data.image_values() == 0)
    return options.workers;
  constexpr Index most_values = (Index{6} << 30U) / sizeof(float);
  const Index affordable = most_values / 3 / data.image_values() / options.batch_size;
  return std::clamp<Index>(std::min<Index>(rt::get_num_threads() - 1, affordable), 2, 16);
}

/// Builds a `Kind<T, Device>` from `settings`, loads --model into it and trains it. With no
/// training set, it only evaluates or predicts.
template <template <class, class> class Kind, CountedBatch Batch, class Settings>
void fit(const Settings& settings, const Data<Batch>& data, const Options& options) {
  const auto make = options.on_gpu() ? make_task_on_gpu<Kind, Batch, Settings>
                                     : make_task<Kind, rt::Cpu, Batch, Settings>;
  rt::require(make != nullptr, "--device", "the trainer's .cu file has no GpuTask for this task");
  const std::unique_ptr<Task<Batch>> task = make(options, settings);
  Recipe recipe(*task, data, options, [&] { return task->head_input_norm(data); });
  Options of_loop = options;
  of_loop.workers = useful_workers(data, options);
  if (data.size(Split::train) + data.size(Split::val) > 0) {
    const rt::train::Result result =
        task->run(recipe.optimizer(), data.for_loop(options), of_loop, recipe.hooks());
    if (result.stopped) return;
    of_loop.output = result.output;
  }
  if (!options.predict.empty()) task->predict(data, of_loop);
}

}  // namespace trainer
