// How a process learns its rank, takes its GPU, and comes by the id that all ranks share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "retape/cuda/runtime.hpp"
#include "retape/dist/communicator.hpp"
#include "retape/dist/launch.hpp"
#include "retape/dist/nccl/handle.hpp"

#ifdef RETAPE_USE_MPI
#include "retape/dist/mpi/session.hpp"
#include "retape/dist/process/cores.hpp"
#endif

namespace retape::detail {

struct NcclSeat {
  int rank = 0;
  int size = 1;
  ncclUniqueId id{};
};

inline void take_gpu(int local_rank) {
  const int gpus = cuda::device_count();
  const bool settled = gpu::device_in_use || gpu::device_was_chosen;
  // A launcher may show each rank one GPU alone. If that is one and the same, NCCL refuses.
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

/// With NCCL_COMM_ID, every rank's ncclGetUniqueId gives the same id, and rank 0 listens there.
/// MASTER_PORT itself belongs to torchrun's store. A user's own settings stand.
inline void name_meeting_point(dist::Seconds timeout) {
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
  // The others would give rank 0 only a minute to get there. Retry n sleeps for n tenths of a
  // second.
  const double retries = std::clamp(std::ceil(std::sqrt(20 * timeout.count())), 34.0, 1e4);
  setenv("NCCL_SOCKET_RETRY_CNT", join(retries).c_str(), 0);
}

inline NcclSeat seat_alone() {
  take_gpu(0);
  return {.id = new_nccl_id()};
}

inline NcclSeat seat_by_variables(const char* size_name, const char* rank_name,
                                  const char* local_rank_name, dist::Seconds timeout) {
  const int size = required_integer(size_name, 1, std::numeric_limits<int>::max());
  if (size == 1 && !in_environment(rank_name)) return seat_alone();
  const int rank = required_integer(rank_name, 0, size - 1);
  if (size == 1) return seat_alone();
  const int local_rank = required_integer(local_rank_name, 0, size - 1);
  name_meeting_point(timeout);
  take_gpu(local_rank);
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

inline NcclSeat seat_by_mpi(dist::Seconds timeout) {
  require(!mpi_finalized(), "nccl_world", "MPI has been finalised");
  const dist::World& world = start_mpi(timeout, "nccl_world");
  world.communicator().set_timeout(timeout);
  Group& group = group_of(world);
  group.exchange("nccl_world");  // a rank that has failed is met here, and not in a bare MPI call
  claim_cores(group);            // NCCL's threads would share a single core with this one
  const int local_rank = local_rank_in_mpi();
  const ncclUniqueId own = group.sharing_failure([&] {
    take_gpu(local_rank);
    return world.rank() == 0 ? new_nccl_id() : ncclUniqueId{};
  });
  NcclSeat seat{world.rank(), world.size()};
  group.exchange("the id of nccl_world", {own.internal, sizeof own.internal})
      .front()
      .copy(seat.id.internal, sizeof seat.id.internal);
  return seat;
}
#else
inline constexpr bool has_mpi = false;

inline NcclSeat seat_by_mpi(dist::Seconds /*timeout*/) {
  require(announced_ranks() == 1, "nccl_world", "mpirun started ", announced_ranks(),
          " processes, but the program was built without RETAPE_USE_MPI; use torchrun or srun");
  return seat_alone();
}
#endif

inline NcclSeat take_seat(dist::Seconds timeout) {
  const Launcher launcher = innermost_launcher();
  if (launcher == Launcher::none) return seat_alone();
  if (launcher == Launcher::torchrun) {
    return seat_by_variables("WORLD_SIZE", "RANK", "LOCAL_RANK", timeout);
  }
  const bool has_address = in_environment("MASTER_ADDR") || in_environment("NCCL_COMM_ID");
  const bool has_pmi = in_environment("PMIX_RANK") || in_environment("PMI_RANK");
  if (launcher == Launcher::mpirun || (has_mpi && has_pmi && !has_address)) {
    return seat_by_mpi(timeout);
  }
  return seat_by_variables("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID", timeout);
}

}  // namespace retape::detail
