// Data parallel training over MPI. Link the CMake target retape::mpi, or compile with mpicxx.
#pragma once

#include <cstdlib>
#include <optional>

#include "retape/cpu/threads.hpp"
#include "retape/dist/mpi/session.hpp"
#include "retape/dist/process/cores.hpp"

#ifndef __CUDACC__
#include "retape/retape.hpp"
#endif

namespace retape {

namespace detail {

/// A thread count that the user chose stands.
inline void share_cores(const dist::World& world) {
  const bool chosen = thread_count_chosen || std::getenv("OMP_NUM_THREADS") != nullptr ||
                      get_num_threads() != std::ssize(allowed_cores());
  const int threads = claim_cores(group_of(world));
  if (!chosen) set_num_threads(threads);
}

}  // namespace detail

namespace dist {

struct MpiOptions {
  /// How long a rank waits for the others, in any one collective, before it aborts the job.
  std::optional<Seconds> timeout{};
};

/// All ranks of the job. The first call is a collective: it starts MPI unless the program has, and
/// divides each machine's cores among its ranks. Later calls only set a time-out that they give.
inline World mpi_world(const MpiOptions& options = {}) {
  const Seconds timeout = options.timeout.value_or(detail::default_timeout);
  detail::require_positive_timeout("mpi_world", timeout);
  require(!detail::mpi_finalized(), "mpi_world", "MPI has been finalised");
  static const World& world = [&]() -> const World& {
    const World& started = detail::start_mpi(timeout);
    started.communicator().set_timeout(timeout);
    detail::share_cores(started);
    return started;
  }();
  if (options.timeout) world.communicator().set_timeout(timeout);
  return world;
}

}  // namespace dist
}  // namespace retape
