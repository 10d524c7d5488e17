// train_lm's models on the GPU.
#include "common/gpu_task.hpp"
#include "lm/task.hpp"

namespace trainer {

template struct GpuTask<LlamaTask, LmBatch, LmSettings<rt::models::LlamaConfig>>;
template struct GpuTask<Gpt2Task, LmBatch, LmSettings<rt::models::Gpt2Config>>;

}  // namespace trainer
