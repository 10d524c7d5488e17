// train_clip's model on the GPU.
#include "clip/task.hpp"
#include "common/gpu_task.hpp"

namespace trainer {

template std::unique_ptr<Task<PairBatch>> make_task_on_gpu<ClipTask, PairBatch>(
    const Options&, const ClipSettings&);

}  // namespace trainer
