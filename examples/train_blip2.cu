// train_blip2's model on the GPU.
#include <retape/cuda.hpp>

#include "blip2/task.hpp"

namespace trainer {
namespace {

[[maybe_unused]] const auto blip2_registered = make_blip2_on_gpu =
    &make_task<Blip2Task, rt::Cuda, Blip2Settings>;

}  // namespace
}  // namespace trainer
