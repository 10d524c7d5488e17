// How the ranks on one machine divide its cores.
#pragma once

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "retape/dist/group/group.hpp"

namespace retape::detail {

/// Cores by the system's numbers.
using Cores = std::vector<int>;

/// Where a process may run; 0 is the calling thread. Empty if the system does not say.
inline Cores allowed_cores(pid_t process = 0) {
  cpu_set_t set;
  Cores cores;
  if (sched_getaffinity(process, sizeof set, &set) != 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

/// Each core counts in equal parts for the ranks that may run on it. `neighbours` includes `own`.
inline int fair_thread_count(const Cores& own, std::span<const Cores> neighbours) {
  std::map<int, int> sharers;
  for (const Cores& cores : neighbours) {
    for (const int core : cores) ++sharers[core];
  }
  double share = 1e-6;  // thirds must add up to a whole
  for (const int core : own) share += 1.0 / sharers.at(core);
  return std::max(1, static_cast<int>(share));
}

/// Unless told otherwise, OpenMPI pins each of one or two ranks to a single core.
inline bool pinned_unasked() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  return is_set("OMPI_MCA_orte_bound_at_launch") &&
         std::ranges::none_of(
             std::array{"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_rmaps_base_mapping_policy",
                        "OMPI_MCA_hwloc_base_cpu_set", "OMPI_MCA_hwloc_base_cpu_list",
                        "OMPI_MCA_orte_rankfile"},
             is_set);
}

/// The cores of every rank on this machine.
inline std::vector<Cores> cores_of_neighbours(Group& group) {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  const std::string host = name.data();
  std::vector<Cores> neighbours;
  for (const std::string& packet :
       group.exchange("the division of cores", pack(host, allowed_cores()))) {
    std::string host_there;
    Cores cores;
    unpack(packet, host_there, cores);
    if (host_there == host) neighbours.push_back(cores);
  }
  return neighbours;
}

/// Undoes a binding that nobody asked for if it leaves cores idle, and returns how many threads
/// this rank should use. A collective.
inline int claim_cores(Group& group) {
  const Cores of_launcher = allowed_cores(getppid());
  Cores in_use;
  for (const Cores& cores : cores_of_neighbours(group)) {
    in_use.insert(in_use.end(), cores.begin(), cores.end());
  }
  const auto is_idle = [&](int core) { return std::ranges::count(in_use, core) == 0; };
  if (pinned_unasked() && std::ranges::any_of(of_launcher, is_idle)) {
    cpu_set_t set;
    CPU_ZERO(&set);
    for (const int core : of_launcher) CPU_SET(core, &set);
    sched_setaffinity(0, sizeof set, &set);  // if it is refused, the old cores are counted below
  }
  return fair_thread_count(allowed_cores(), cores_of_neighbours(group));
}

}  // namespace retape::detail
