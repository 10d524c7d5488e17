// train_vitdet's model on the GPU.
#include "common/gpu_task.hpp"
#include "vitdet/task.hpp"

namespace trainer {

template struct GpuTask<VitDetTask, BoxBatch, VitDetSettings>;

}  // namespace trainer
