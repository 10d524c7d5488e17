// For a trainer's .cu file, which instantiates `make_task_on_gpu` for each of the trainer's tasks.
#pragma once

#include <memory>

#include <retape/cuda.hpp>

#include "model_task.hpp"

namespace trainer {

template <template <class, class> class Kind, CountedBatch Batch, class Settings>
std::unique_ptr<Task<Batch>> make_task_on_gpu(const Options& options, const Settings& settings) {
  return make_task<Kind, rt::Cuda, Batch>(options, settings);
}

}  // namespace trainer
