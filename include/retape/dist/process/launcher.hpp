// Reads what mpirun, srun or torchrun tells a process through its environment.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <system_error>

namespace retape::detail {

/// The value of an environment variable, or an empty string if it is not set.
inline std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline bool in_environment(const char* name) { return !environment(name).empty(); }

/// The value of an environment variable, if all of it is an integer.
inline std::optional<long> integer_in_environment(const char* name) {
  const std::string_view text = environment(name);
  long value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// The number of ranks according to Open MPI's mpirun, a PMI launcher such as MPICH's, or srun.
inline long ranks_of_mpirun_or_srun() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const std::optional<long> ranks = integer_in_environment(name)) return *ranks;
  }
  return 1;
}

/// The number of ranks according to any launcher. mpirun or srun may have started torchrun once on
/// each machine. Clusters export WORLD_SIZE to a whole machine, so it counts only beside
/// LOCAL_RANK, which only a launcher sets.
inline long announced_ranks() {
  if (!in_environment("LOCAL_RANK")) return ranks_of_mpirun_or_srun();
  return std::max(ranks_of_mpirun_or_srun(), integer_in_environment("WORLD_SIZE").value_or(1));
}

enum class Launcher : std::uint8_t { none, mpirun, srun, torchrun };

/// The launcher that started this process directly. Several may have left their variables, because
/// launchers nest and clusters export RANK or WORLD_SIZE to a whole machine.
inline Launcher innermost_launcher() {
  const long outer_ranks = ranks_of_mpirun_or_srun();
  if (in_environment("LOCAL_RANK") && in_environment("RANK") &&
      integer_in_environment("WORLD_SIZE") >= outer_ranks) {
    return Launcher::torchrun;
  }
  if (in_environment("OMPI_COMM_WORLD_SIZE")) return Launcher::mpirun;
  if (outer_ranks > 1) {
    return integer_in_environment("SLURM_STEP_NUM_TASKS") == outer_ranks ? Launcher::srun
                                                                         : Launcher::mpirun;
  }
  return in_environment("RANK") || in_environment("WORLD_SIZE") ? Launcher::torchrun
                                                                : Launcher::none;
}

}  // namespace retape::detail
