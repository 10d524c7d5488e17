// What a launcher tells a process through its environment.
#pragma once

#include <cstdlib>
#include <optional>

namespace retape {

namespace detail {

/// The number of ranks according to OpenMPI's mpirun, a PMI launcher such as MPICH's, or srun.
inline std::optional<long> announced_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* value = std::getenv(name)) return std::strtol(value, nullptr, 10);
  }
  return std::nullopt;
}

}  // namespace detail

namespace dist {

/// Whether mpirun started this process, or srun as one of several. If not, `local_world()` saves
/// the start-up of MPI.
inline bool launched() {
  // The shell of `srun --pty bash` is a step of one task, and passes its variables on.
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr ||
         detail::announced_ranks().value_or(1) > 1;
}

}  // namespace dist
}  // namespace retape
