// Starts MPI in this process, and shuts it down at exit.
#pragma once

#include <cstdlib>
#include <memory>
#include <string_view>

#include "retape/dist/mpi/all_reduce.hpp"
#include "retape/dist/mpi/communicator.hpp"
#include "retape/dist/process/deadline.hpp"
#include "retape/dist/process/launcher.hpp"
#include "retape/dist/process/shut_down.hpp"
#include "retape/dist/world.hpp"

namespace retape::detail {

inline bool mpi_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

inline bool exiting_with_failure = false;

/// A program that has initialised MPI itself also finalises it itself.
inline void initialize_mpi() {
  int initialized = 0;
  MPI_Initialized(&initialized);
  if (initialized != 0) return;
  choose_all_reduce_algorithm();
  int provided = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "MPI_Init_thread");
  const auto finalize = [](int status, void* /*extra*/) {
    exiting_with_failure = status != EXIT_SUCCESS;
    if (!mpi_finalized()) MPI_Finalize();
  };
  on_exit(finalize, nullptr);
}

/// Runs at the start of MPI_Finalize. That call waits for all ranks, and would hang if another rank
/// were waiting for this one in a collective.
inline int shut_down_mpi(MPI_Comm /*self*/, int /*key*/, void* world, void* /*extra*/) {
  Group& group = group_of(*static_cast<const dist::World*>(world));
  try {
    shut_down(group, exiting_with_failure);
  } catch (const Error& error) {
    group.communicator().abort(error.what());
  }
  return MPI_SUCCESS;
}

/// The world is never destroyed, since static objects may use it until the process ends.
inline const dist::World& start_mpi(dist::Seconds timeout, std::string_view who = "mpi_world") {
  const Deadline deadline = start_up_deadline(who, timeout);
  initialize_mpi();
  auto* world = new dist::World(std::make_unique<MpiCommunicator>(MPI_COMM_WORLD));
  // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
  int key = 0;
  check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, &shut_down_mpi, &key, nullptr),
            "MPI_Comm_create_keyval");
  check_mpi(MPI_Comm_set_attr(MPI_COMM_SELF, key, world), "MPI_Comm_set_attr");

  const long announced = announced_ranks();
  require(world->size() > 1 || announced <= 1, who, "the launcher started ", announced,
          " processes, but MPI sees this one alone; use the mpirun of the MPI that the program was "
          "built with, or srun --mpi=pmix");
  check_all_reduce(group_of(*world), who);
  return *world;
}

}  // namespace retape::detail
