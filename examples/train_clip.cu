// train_clip's model on the GPU.
#include <retape/cuda.hpp>

#include "clip/task.hpp"

namespace trainer {
namespace {

[[maybe_unused]] const auto clip_registered = make_clip_on_gpu =
    &make_task<ClipTask, rt::Cuda, ClipSettings>;

}  // namespace
}  // namespace trainer
