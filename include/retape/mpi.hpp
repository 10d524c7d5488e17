// Data parallel training over MPI. Link the CMake target retape::mpi, or compile with mpicxx.
#pragma once

#include <chrono>
#include <cstdlib>

#include "retape/dist/cores.hpp"
#include "retape/dist/mpi_session.hpp"
#include "retape/retape.hpp"

namespace retape {

namespace detail {

/// A thread count that the user chose stands.
inline void share_cores(const dist::World& world) {
  const bool chosen =
      std::getenv("OMP_NUM_THREADS") != nullptr || get_num_threads() != std::ssize(allowed_cores());
  const int threads = claim_cores(group_of(world));
  if (!chosen) set_num_threads(threads);
}

}  // namespace detail

namespace dist {

struct MpiOptions {
  /// How long a rank waits for the others, in any one collective, before it aborts the job.
  Seconds timeout = std::chrono::minutes(10);
};

/// All ranks of the job. The first call is a collective: it starts MPI unless the program has, and
/// divides each machine's cores among its ranks. Later calls only set the time-out.
inline World mpi_world(const MpiOptions& options = {}) {
  require(options.timeout.count() > 0, "mpi_world", "the time-out must be positive, but it is ",
          options.timeout.count(), " s");
  require(!detail::mpi_finalized(), "mpi_world", "MPI has been finalised");
  static const World& world = [&]() -> const World& {
    const World& started = detail::start_mpi(options.timeout);
    started.communicator().set_timeout(options.timeout);
    detail::share_cores(started);
    return started;
  }();
  world.communicator().set_timeout(options.timeout);
  return world;
}

}  // namespace dist
}  // namespace retape
