// Everything for training on a GPU, for files that nvcc compiles. Link the CMake target
// retape::cuda. Here tensors on the Cpu can be made, viewed, cast and moved, but take no other ops.
#pragma once

#include "retape/cpu/storage.hpp"
#include "retape/cuda/backend.hpp"
#include "retape/frontend.hpp"

namespace retape::detail {

/// A file without this header may make one of these two optimizers for parameters on the GPU. Other
/// rules are compiled for the GPU only where a .cu file uses them.
inline const bool gpu_has_adamw_and_sgd =
    add_kernels<optim::AdamWOptions, Cuda>() && add_kernels<optim::SGDOptions, Cuda>();

}  // namespace retape::detail
