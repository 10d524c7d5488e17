#pragma once

#include <cstdlib>

#include "retape/dist/mpi/session.hpp"
#include "retape/dist/process/cores.hpp"
#include "retape/mpi.hpp"

namespace retape::detail {

/// Sets this rank's thread count to its share of the cores, unless the user has chosen a count.
inline void share_cores(const dist::World& world) {
  const bool chosen = thread_count_chosen || std::getenv("OMP_NUM_THREADS") != nullptr ||
                      get_num_threads() != std::ssize(allowed_cores());
  const int threads = divide_cores(group_of(world));
  if (!chosen) set_num_threads(threads);
}

}  // namespace retape::detail

namespace retape::dist {

RETAPE_INLINE World mpi_world(const MpiOptions& options) {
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

}  // namespace retape::dist
