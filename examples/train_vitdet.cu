// train_vitdet's model on the GPU.
#include <retape/cuda.hpp>

#include "vitdet/task.hpp"

namespace trainer {
namespace {

[[maybe_unused]] const auto vitdet_registered = make_vitdet_on_gpu =
    &make_task<VitDetTask, rt::Cuda, rt::models::VitDetConfig, std::vector<std::string>>;

}  // namespace
}  // namespace trainer
