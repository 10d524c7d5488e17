// train_vit's model on the GPU.
#include <retape/cuda.hpp>

#include "vit/classification.hpp"

namespace trainer {
namespace {

[[maybe_unused]] const auto vit_registered = make_vit_on_gpu =
    &make_task<VitClassification, rt::Cuda, rt::models::VitConfig, rt::Size2d>;

}  // namespace
}  // namespace trainer
