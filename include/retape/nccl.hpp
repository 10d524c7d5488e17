// Data parallel training over NCCL, with one process for each GPU. Link the CMake target
// retape::nccl. It brings no backend, so include cuda.hpp or retape.hpp too.
#pragma once

#include <optional>

#include "retape/dist/nccl/session.hpp"

namespace retape::dist {

struct NcclOptions {
  /// How long a rank waits for the others, in any one collective, before it ends its process.
  std::optional<Seconds> timeout{};
};

/// All ranks that mpirun, torchrun or srun started, or else this process alone. The first call is a
/// collective, and gives each rank the GPU of its local rank, so it comes before any tensor on a
/// GPU. Later calls only set a time-out that they give.
inline World nccl_world(const NcclOptions& options = {}) {
  const Seconds timeout = options.timeout.value_or(detail::default_timeout);
  detail::require_positive_timeout("nccl_world", timeout);
  static const World& world = detail::start_nccl(timeout);
  if (options.timeout) world.communicator().set_timeout(timeout);
  return world;
}

}  // namespace retape::dist
