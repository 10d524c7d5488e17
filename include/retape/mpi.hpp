// Data parallel training over MPI. Link the CMake target retape::mpi, or compile with mpicxx.
#pragma once

#include <optional>

#include "retape/cpu/threads.hpp"
#include "retape/dist/launch.hpp"
#include "retape/dist/world.hpp"

#ifndef __CUDACC__
#include "retape/retape.hpp"
#endif

namespace retape::dist {

struct MpiOptions {
  /// How long a rank waits for the others, in any one collective, before it aborts the job.
  std::optional<Seconds> timeout{};
};

/// Returns the world of all ranks of the job. The first call is a collective: it starts MPI unless
/// the program already has, and divides each machine's cores among its ranks. A later call only
/// changes the time-out, if it gives one.
World mpi_world(const MpiOptions& options = {});

}  // namespace retape::dist

#ifndef RETAPE_COMPILED
#include "retape/mpi.ipp"
#endif
