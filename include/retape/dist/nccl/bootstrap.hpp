// Finds this process's rank, selects its GPU, and obtains the NCCL id that all ranks share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string_view>

#include "retape/cuda/runtime.hpp"
#include "retape/dist/communicator.hpp"
#include "retape/dist/nccl/handle.hpp"
#include "retape/dist/process/launcher.hpp"

#ifdef RETAPE_USE_MPI
#include "retape/dist/mpi/session.hpp"
#include "retape/dist/process/cores.hpp"
#endif

namespace retape::detail {

struct NcclRendezvous {
  int rank = 0;
  int size = 1;
  ncclUniqueId id{};
};

inline void select_gpu(int local_rank) {
  const int gpus = cuda::device_count();
  const bool settled = gpu::device_in_use || gpu::device_was_chosen;
  // A launcher may show each rank only one GPU. If two ranks then have the same GPU, NCCL refuses.
  if (!settled && gpus > 1) {
    require(local_rank < gpus, "nccl_world", "each rank needs a GPU of its own, but local rank ",
            local_rank, " sees only ", gpus);
    cuda::set_device(local_rank);
  }
  gpu::runtime();
}

inline ncclUniqueId new_nccl_id() {
  ncclUniqueId id;
  check_nccl(ncclGetUniqueId(&id), "ncclGetUniqueId");
  return id;
}

inline std::string_view required_variable(const char* name) {
  require(in_environment(name), "nccl_world", "a launcher started this process, but ", name,
          " is not set");
  return environment(name);
}

inline int required_integer(const char* name, int least, int most) {
  const std::string_view text = required_variable(name);
  const std::optional<long> value = integer_in_environment(name);
  require(value >= least && value <= most, "nccl_world", name, " must be an integer from ", least,
          " to ", most, ", but it is '", text, "'");
  return static_cast<int>(*value);
}

/// Sets NCCL_COMM_ID, with which ncclGetUniqueId gives the same id on every rank, and rank 0
/// listens at that address. The port is MASTER_PORT + 1, because torchrun's store uses MASTER_PORT
/// itself. Values that the user has set stay.
inline void set_rendezvous_address(dist::Seconds timeout) {
  if (!in_environment("NCCL_COMM_ID")) {
    const std::string_view host = required_variable("MASTER_ADDR");
    require(host.size() < 64, "nccl_world",
            "NCCL takes host names of up to 63 characters; set MASTER_ADDR to the address of ",
            host);
    const bool bare_ipv6 = std::ranges::count(host, ':') > 1 && !host.starts_with('[');
    require(bare_ipv6 || host.ends_with(']') || host.find(':') == std::string_view::npos,
            "nccl_world", "MASTER_ADDR must be a host without a port, but it is '", host, "'");
    const int port = required_integer("MASTER_PORT", 1, 65534) + 1;
    setenv("NCCL_COMM_ID",
           (bare_ipv6 ? join('[', host, "]:", port) : join(host, ':', port)).c_str(), 1);
  }
  // By default the other ranks give rank 0 only a minute to start listening. Retry n sleeps for n
  // tenths of a second.
  const double retries = std::clamp(std::ceil(std::sqrt(20 * timeout.count())), 34.0, 1e4);
  setenv("NCCL_SOCKET_RETRY_CNT", join(retries).c_str(), 0);
}

inline NcclRendezvous join_alone() {
  select_gpu(0);
  return {.id = new_nccl_id()};
}

inline NcclRendezvous join_by_variables(const char* size_name, const char* rank_name,
                                        const char* local_rank_name, dist::Seconds timeout) {
  const int size = required_integer(size_name, 1, std::numeric_limits<int>::max());
  if (size == 1 && !in_environment(rank_name)) return join_alone();
  const int rank = required_integer(rank_name, 0, size - 1);
  if (size == 1) return join_alone();
  const int local_rank = required_integer(local_rank_name, 0, size - 1);
  set_rendezvous_address(timeout);
  select_gpu(local_rank);
  return {rank, size, new_nccl_id()};
}

#ifdef RETAPE_USE_MPI
inline constexpr bool has_mpi = true;

inline int local_rank_in_mpi() {
  MPI_Comm machine = MPI_COMM_NULL;
  int rank = 0;
  check_mpi(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine),
            "MPI_Comm_split_type");
  check_mpi(MPI_Comm_rank(machine, &rank), "MPI_Comm_rank");
  check_mpi(MPI_Comm_free(&machine), "MPI_Comm_free");
  return rank;
}

inline NcclRendezvous join_by_mpi(dist::Seconds timeout) {
  require(!mpi_finalized(), "nccl_world", "MPI has been finalised");
  const dist::World& world = start_mpi(timeout, "nccl_world");
  world.communicator().set_timeout(timeout);
  Group& group = group_of(world);
  group.exchange("nccl_world");  // a failed rank shows here, not in a bare MPI call
  divide_cores(group);           // NCCL's threads would share a single core with this one
  const int local_rank = local_rank_in_mpi();
  const ncclUniqueId own = group.sharing_failure([&] {
    select_gpu(local_rank);
    return world.rank() == 0 ? new_nccl_id() : ncclUniqueId{};
  });
  NcclRendezvous rendezvous{world.rank(), world.size()};
  group.exchange("the id of nccl_world", {own.internal, sizeof own.internal})
      .front()
      .copy(rendezvous.id.internal, sizeof rendezvous.id.internal);
  return rendezvous;
}
#else
inline constexpr bool has_mpi = false;

inline NcclRendezvous join_by_mpi(dist::Seconds /*timeout*/) {
  require(announced_ranks() == 1, "nccl_world", "mpirun started ", announced_ranks(),
          " processes, but the program was built without RETAPE_USE_MPI; use torchrun or srun");
  return join_alone();
}
#endif

inline NcclRendezvous join_job(dist::Seconds timeout) {
  const Launcher launcher = innermost_launcher();
  if (launcher == Launcher::none) return join_alone();
  if (launcher == Launcher::torchrun) {
    return join_by_variables("WORLD_SIZE", "RANK", "LOCAL_RANK", timeout);
  }
  const bool has_address = in_environment("MASTER_ADDR") || in_environment("NCCL_COMM_ID");
  const bool has_pmi = in_environment("PMIX_RANK") || in_environment("PMI_RANK");
  if (launcher == Launcher::mpirun || (has_mpi && has_pmi && !has_address)) {
    return join_by_mpi(timeout);
  }
  return join_by_variables("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID", timeout);
}

}  // namespace retape::detail
