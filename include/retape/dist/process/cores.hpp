// Divides the cores of a machine among the ranks that run on it.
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
#include "retape/dist/group/packet.hpp"

namespace retape::detail {

/// A set of cores, by the operating system's numbers.
using Cores = std::vector<int>;

/// The cores that a process may run on, where 0 means the calling thread. The result is empty if
/// the system does not tell.
inline Cores allowed_cores(pid_t process = 0) {
  cpu_set_t set;
  Cores cores;
  if (sched_getaffinity(process, sizeof set, &set) != 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

/// Returns a rank's share of its `own` cores. Each core is divided equally among the ranks that may
/// run on it. `local_ranks` has the cores of all ranks on this machine, this one included.
inline int fair_thread_count(const Cores& own, std::span<const Cores> local_ranks) {
  std::map<int, int> sharers;
  for (const Cores& cores : local_ranks) {
    for (const int core : cores) ++sharers[core];
  }
  double share = 1e-6;  // thirds must add up to a whole
  for (const int core : own) share += 1.0 / sharers.at(core);
  return std::max(1, static_cast<int>(share));
}

/// Whether Open MPI bound this process by its default, which pins each of one or two ranks to a
/// single core.
inline bool bound_by_default() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  return is_set("OMPI_MCA_orte_bound_at_launch") &&
         std::ranges::none_of(
             std::array{"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_rmaps_base_mapping_policy",
                        "OMPI_MCA_hwloc_base_cpu_set", "OMPI_MCA_hwloc_base_cpu_list",
                        "OMPI_MCA_orte_rankfile"},
             is_set);
}

/// The cores of every rank on this machine.
inline std::vector<Cores> cores_of_local_ranks(Group& group) {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  const std::string host = name.data();
  std::vector<Cores> local_ranks;
  for (const std::string& packet :
       group.exchange("the division of cores", pack(host, allowed_cores()))) {
    std::string host_there;
    Cores cores;
    unpack(packet, host_there, cores);
    if (host_there == host) local_ranks.push_back(cores);
  }
  return local_ranks;
}

/// Returns how many threads this rank should use. If Open MPI's default binding leaves cores idle,
/// it first removes that binding. It is a collective.
inline int divide_cores(Group& group) {
  const Cores of_launcher = allowed_cores(getppid());
  Cores in_use;
  for (const Cores& cores : cores_of_local_ranks(group)) {
    in_use.insert(in_use.end(), cores.begin(), cores.end());
  }
  const auto is_idle = [&](int core) { return std::ranges::count(in_use, core) == 0; };
  if (bound_by_default() && std::ranges::any_of(of_launcher, is_idle)) {
    cpu_set_t set;
    CPU_ZERO(&set);
    for (const int core : of_launcher) CPU_SET(core, &set);
    sched_setaffinity(0, sizeof set, &set);  // if it is refused, the old cores are counted below
  }
  return fair_thread_count(allowed_cores(), cores_of_local_ranks(group));
}

}  // namespace retape::detail
