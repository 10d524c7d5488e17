// train_blip2's model on the GPU.
#include "blip2/task.hpp"
#include "common/gpu_task.hpp"

namespace trainer {

template std::unique_ptr<Task<CaptionBatch>> make_task_on_gpu<Blip2Task, CaptionBatch>(
    const Options&, const Blip2Settings&);

}  // namespace trainer
