// train_vitdet's model on the GPU.
#include "common/gpu_task.hpp"
#include "vitdet/task.hpp"

namespace trainer {

template std::unique_ptr<Task<BoxBatch>> make_task_on_gpu<VitDetTask, BoxBatch>(
    const Options&, const VitDetSettings&);

}  // namespace trainer
