// train_blip2's model on the GPU.
#include "blip2/task.hpp"
#include "common/gpu_task.hpp"

namespace trainer {

template struct GpuTask<Blip2Task, CaptionBatch, Blip2Settings>;

}  // namespace trainer
