// train_clip's model on the GPU.
#include "clip/task.hpp"
#include "common/gpu_task.hpp"

namespace trainer {

template struct GpuTask<ClipTask, PairBatch, ClipSettings>;

}  // namespace trainer
