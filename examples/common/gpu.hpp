// What a trainer's .cpp file knows of the GPU. A build with CUDA links the .cu files as well, which
// fill in pointers before `main`. So both builds have the same .cpp objects, and ccache shares
// them.
#pragma once

#include "options.hpp"

namespace trainer {

/// Null, unless gpu.cu has set it.
inline rt::dist::World (*start_on_gpu)(const rt::train::Options&) = nullptr;

}  // namespace trainer
