// train_lm's models on the GPU.
#include "common/gpu_task.hpp"
#include "lm/task.hpp"

namespace trainer {

template std::unique_ptr<Task<LmBatch>> make_task_on_gpu<LlamaTask, LmBatch>(
    const Options&, const LmSettings<rt::models::LlamaConfig>&);
template std::unique_ptr<Task<LmBatch>> make_task_on_gpu<Gpt2Task, LmBatch>(
    const Options&, const LmSettings<rt::models::Gpt2Config>&);

}  // namespace trainer
