// For a trainer's .cu file, which instantiates `GpuTask` for each of the trainer's tasks.
#pragma once

#include <retape/cuda.hpp>

#include "model_task.hpp"

namespace trainer {

/// An explicit instantiation compiles the task for the GPU, and hands it to `fit`.
template <template <class, class> class Kind, CountedBatch Batch, class Settings>
struct GpuTask {
  static inline const auto make = make_task_on_gpu<Kind, Batch, Settings> =
      make_task<Kind, rt::Cuda, Batch, Settings>;
};

}  // namespace trainer
