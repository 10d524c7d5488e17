// Data parallel training over NCCL, with one process for each GPU. Link the CMake target
// retape::nccl. It brings no backend, so include cuda.hpp or retape.hpp too.
#pragma once

#include <optional>

#include "retape/dist/launch.hpp"
#include "retape/dist/nccl/session.hpp"

namespace retape::dist {

struct NcclOptions {
  /// How long a rank waits for the others, in any one collective, before it ends its process.
  std::optional<Seconds> timeout{};
};

/// Returns the world of all ranks that mpirun, torchrun or srun started, or else of this process
/// alone. The first call is a collective, and selects the GPU of each rank's local rank, so it must
/// come before any tensor on a GPU. A later call only changes the time-out, if it gives one.
inline World nccl_world(const NcclOptions& options = {}) {
  const Seconds timeout = options.timeout.value_or(detail::default_timeout);
  detail::require_positive_timeout("nccl_world", timeout);
  static const World& world = detail::start_nccl(timeout);
  if (options.timeout) world.communicator().set_timeout(timeout);
  return world;
}

}  // namespace retape::dist
