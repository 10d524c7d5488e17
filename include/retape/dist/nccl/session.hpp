// Starts NCCL in this process, and shuts it down at exit.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>

#include "retape/dist/nccl/bootstrap.hpp"
#include "retape/dist/nccl/communicator.hpp"
#include "retape/dist/process/deadline.hpp"
#include "retape/dist/process/shut_down.hpp"
#include "retape/dist/world.hpp"

namespace retape::detail {

/// This rank exited early, so the other ranks have thrown a GroupError and will exchange their own
/// last header. NCCL cannot end their processes, and they would wait for this rank, so it stays for
/// that exchange.
[[noreturn]] inline void shut_down_after_group_error(Group& group, const dist::GroupError& cause) {
  std::cerr << join(cause.what(), '\n');
  group.communicator().set_timeout(std::chrono::seconds(5));
  try {
    shut_down(group, true);
  } catch (const dist::GroupError& error) {
    group.communicator().abort(error.what());
  }
  group.abort("it exited while other ranks were still running");
}

inline void shut_down_nccl(int status, void* world) {
  Group& group = group_of(*static_cast<const dist::World*>(world));
  auto& communicator = static_cast<NcclCommunicator&>(group.communicator());
  // A short time-out is meant for the ranks, not for NCCL's own shutdown.
  const auto timeout = std::max<dist::Seconds>(communicator.timeout(), std::chrono::minutes(1));
  try {
    try {
      shut_down(group, status != EXIT_SUCCESS);
    } catch (const dist::GroupError& error) {
      shut_down_after_group_error(group, error);
    }
    const Deadline deadline(timeout, join("rank ", group.rank(), ": timed out after ",
                                          timeout.count(), " s at the end of NCCL"));
    communicator.close();
  } catch (const Error& error) {
    group.abort(error.what());
  }
}

/// The world is never destroyed, since static objects may use it until the process ends.
inline const dist::World& start_nccl(dist::Seconds timeout) {
  const Deadline deadline = start_up_deadline("nccl_world", timeout);
  const NcclRendezvous rendezvous = join_job(timeout);
  const std::string usage_hint =
      join("; each rank needs a GPU of its own, and rank ", rendezvous.rank, " has GPU ",
           cuda::current_device(), " of the ", cuda::device_count(),
           " that it sees. Call nccl_world before the first tensor is made on a GPU");
  auto* world = new dist::World(std::make_unique<NcclCommunicator>(
      rendezvous.id, rendezvous.rank, rendezvous.size, timeout, usage_hint));
  // Exit handlers run in reverse. CUDA and NCCL add theirs at first use, so ours comes after one.
  group_of(*world).exchange("nccl_world");
  require(on_exit(&shut_down_nccl, world) == 0, "nccl_world", "it cannot add an exit handler");
  return *world;
}

}  // namespace retape::detail
