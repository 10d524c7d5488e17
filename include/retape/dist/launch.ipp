#pragma once

#include "retape/dist/launch.hpp"
#include "retape/dist/process/launcher.hpp"

namespace retape::dist {

RETAPE_INLINE bool launched() {
  // The shell of `srun --pty bash` is a step of one task, and passes its variables on.
  return detail::in_environment("OMPI_COMM_WORLD_SIZE") || detail::announced_ranks() > 1;
}

}  // namespace retape::dist
