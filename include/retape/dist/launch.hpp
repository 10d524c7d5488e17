// Tells whether a launcher started this process as part of a job.
#pragma once

#include "retape/core/macros.hpp"

namespace retape::dist {

/// Whether mpirun started this process, or srun or torchrun as one of several. If not,
/// `local_world()` saves the start-up of MPI or NCCL.
bool launched();

}  // namespace retape::dist

#ifndef RETAPE_COMPILED
#include "retape/dist/launch.ipp"
#endif
