// The start and the end of MPI in this process.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <future>
#include <iostream>
#include <limits>
#include <memory>
#include <thread>

#include "retape/dist/launch.hpp"
#include "retape/dist/mpi_communicator.hpp"
#include "retape/dist/world.hpp"

namespace retape::detail {

/// Ends the process unless it is destroyed in time. MPI_Init waits for all ranks, with no limit.
class StartUpWatchdog {
 public:
  explicit StartUpWatchdog(dist::Seconds timeout)
      : thread_([timeout, started = started_.get_future()] {
          const dist::Seconds year = std::chrono::years(1);  // infinity would overflow the clock
          if (started.wait_for(std::min(timeout, year)) == std::future_status::ready) return;
          std::cerr << join("mpi_world: timed out after ", timeout.count(),
                            " s; some rank has not called it\n");
          std::_Exit(EXIT_FAILURE);
        }) {}
  StartUpWatchdog(const StartUpWatchdog&) = delete;
  StartUpWatchdog& operator=(const StartUpWatchdog&) = delete;
  ~StartUpWatchdog() { started_.set_value(); }

 private:
  std::promise<void> started_;
  std::jthread thread_;
};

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
  // In place, OpenMPI would sum along a binomial tree, at half the bandwidth of Rabenseifner's
  // reduce-scatter and all-gather. A user's own choice stands.
  setenv("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "3", 0);
  int provided = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "MPI_Init_thread");
  const auto finalize = [](int status, void* /*extra*/) {
    exiting_with_failure = status != EXIT_SUCCESS;
    if (!mpi_finalized()) MPI_Finalize();
  };
  on_exit(finalize, nullptr);
}

/// MPI_Finalize waits for ranks that may be waiting for this one. So a last header comes first, and
/// if it meets any other call, the job aborts.
inline int say_farewell(MPI_Comm /*self*/, int /*key*/, void* world, void* /*extra*/) {
  Group& group = group_of(*static_cast<const dist::World*>(world));
  if (group.in_transfer()) group.abort("it exited in the middle of a collective");
  if (!exiting_with_failure) {  // rank 0 may take any time to write its results
    group.communicator().set_timeout(dist::Seconds(std::numeric_limits<double>::infinity()));
  }
  try {
    group.exchange("the end of its program");
  } catch (const Error& error) {
    group.communicator().abort(error.what());
  }
  return MPI_SUCCESS;
}

/// The world is never destroyed, since static objects may use it until the process ends.
inline const dist::World& start_mpi(dist::Seconds timeout) {
  const StartUpWatchdog watchdog(timeout);
  initialize_mpi();
  auto* world = new dist::World(std::make_unique<MpiCommunicator>(MPI_COMM_WORLD));
  // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
  int key = 0;
  check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, &say_farewell, &key, nullptr),
            "MPI_Comm_create_keyval");
  check_mpi(MPI_Comm_set_attr(MPI_COMM_SELF, key, world), "MPI_Comm_set_attr");

  const long announced = announced_ranks().value_or(1);
  require(world->size() > 1 || announced <= 1, "mpi_world", "the launcher started ", announced,
          " processes, but MPI sees this one alone; use the mpirun of the MPI that the program was "
          "built with, or srun --mpi=pmix");
  return *world;
}

}  // namespace retape::detail
