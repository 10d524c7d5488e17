// The last call of every trainer: from its task and its data to the loop of retape::train.
#pragma once

#include <memory>

#include "gpu.hpp"
#include "model_task.hpp"
#include "recipe.hpp"

namespace trainer {

/// Builds a `Kind<T, Device>` from `settings`, loads --model into it and trains it. With no
/// training set, it only evaluates.
template <template <class, class> class Kind, CountedBatch Batch, class Settings>
void fit(const Settings& settings, const Data<Batch>& data, const Options& options) {
  std::unique_ptr<Task<Batch>> task;
  if constexpr (has_cuda) {
    if (options.on_gpu()) task = make_task_on_gpu<Kind, Batch>(options, settings);
  }
  if (!task) task = make_task<Kind, rt::Cpu, Batch>(options, settings);
  Recipe recipe(*task, data, options, [&] { return task->head_input_norm(data); });
  task->run(recipe.optimizer(), data.for_loop(options), options, recipe.hooks());
}

}  // namespace trainer
