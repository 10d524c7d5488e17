// train_vit's model on the GPU.
#include "common/gpu_task.hpp"
#include "vit/classification.hpp"

namespace trainer {

template std::unique_ptr<Task<ImageBatch>> make_task_on_gpu<VitClassification, ImageBatch>(
    const Options&, const VitSettings&);

}  // namespace trainer
