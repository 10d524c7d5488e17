// train_vit's model on the GPU.
#include "common/gpu_task.hpp"
#include "vit/classification.hpp"

namespace trainer {

template struct GpuTask<VitClassification, ImageBatch, VitSettings>;

}  // namespace trainer
