// What a trainer's .cpp file knows of the GPU. A build with CUDA links the .cu files as well.
#pragma once

#include "options.hpp"

namespace trainer {

#ifdef TRAINERS_HAVE_CUDA
inline constexpr bool has_cuda = true;
#else
inline constexpr bool has_cuda = false;
#endif

/// `rt::train::start<rt::Cuda>`, which gpu.cu compiles.
rt::dist::World start_on_gpu(const rt::train::Options& options);

}  // namespace trainer
