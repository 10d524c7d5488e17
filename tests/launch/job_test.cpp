// Whole jobs under mpirun: how they share cores, and how they end when a rank goes wrong.
#include <doctest/doctest.h>
#include <sched.h>

#include <algorithm>
#include <string>
#include <vector>

#include "support/program.hpp"

namespace {

using namespace retape::testing;

ProgramResult run_job(int ranks, const std::string& arguments) {
  return run_command(mpirun(ranks) + program("faulty_job") + arguments, ScratchFolder());
}

/// Unless a case sets one, the job's time-out is far above that of `mpirun()`, so it plays no part.
void check_ends(const std::string& fault, const std::vector<std::string>& messages,
                const std::string& timeout = "600") {
  const ProgramResult result = run_job(3, fault + ' ' + timeout);
  CHECK(result.status != 0);
  CHECK(result.status != timed_out);
  CHECK(result.out.find("rank 0 trained") == std::string::npos);
  for (const std::string& message : messages) check_contains(result.err + result.out, message);
}

TEST_CASE("ranks with different parameter names") {
  check_ends("name", {"rank 2 has parameter 'other' (double on cpu, [1]) where rank 0 has "
                      "parameter 'second'"});
}

TEST_CASE("ranks with different shapes") {
  check_ends("shape", {"rank 2 has parameter 'first' (double on cpu, [3]) where rank 0 has "
                       "parameter 'first' (double on cpu, [2])"});
}

TEST_CASE("an exception in one rank's forward") {
  check_ends("throw-in-forward", {"a bad sample", "rank 2 is at the end of its program"});
  check_ends("throw-in-forward-together", {"rank 2: a bad sample"});
}

TEST_CASE("an exception while buckets are in flight") {
  check_ends("throw-in-backward", {"rank 2: the kernel broke"});
}

TEST_CASE("a rank that leaves early, as if all were well") {
  check_ends("return", {"rank 2 is at the end of its program, but rank 0 is at step 3"});
  check_ends("exit-in-backward", {"rank 2: it exited in the middle of a collective"});
}

TEST_CASE("a broken static_graph") {
  check_ends("graph", {"rank 2: static_graph: parameter 'second' is missing"});
}

TEST_CASE("a killed rank") { check_ends("kill", {"rank 2", "signal 9"}); }

TEST_CASE("a stalled rank") {
  check_ends("stall", {"timed out after 3 s at step 3", "no answer from rank 2\n"}, "3");
  check_ends("stall-while-others-throw", {"no disk", "no answer from rank 2\n"}, "3");
  check_ends("stop", {"no answer from rank 2\n"}, "3");
  check_ends("stall-in-backward", {"at the all-reduce of bucket", "no answer from rank 2\n"}, "3");
}

TEST_CASE("a rank that never starts MPI") {
  const std::string job = program("faulty_job");
  const ProgramResult result =
      run_command(mpirun(1) + job + "none 1 : -n 1 " + job + "stall-at-start 1", ScratchFolder());
  CHECK(result.status == 1);
  check_contains(result.err, "mpi_world: timed out after 1 s; some rank has not called it");
}

TEST_CASE("processes that MPI does not see as one job do not train apart") {
  const ProgramResult result = run_command(
      "env SLURM_STEP_NUM_TASKS=2 OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_btl=self " +
          program("faulty_job") + "none 600",
      ScratchFolder());
  CHECK(result.status == 1);
  check_contains(result.err, "the launcher started 2 processes, but MPI sees this one alone");
}

TEST_CASE("a sound job ends well") {
  for (const std::string arguments : {"none-with-own-mpi 600", "none-but-slow-to-exit 3"}) {
    const ProgramResult result = run_job(2, arguments);
    CHECK(result.status == 0);
    CHECK(result.err == "");
    check_contains(result.out, "rank 1 trained");
  }
}

#ifdef _OPENMP
constexpr bool has_threads = true;
#else
constexpr bool has_threads = false;
#endif

TEST_CASE("the ranks of one machine divide its cores" * doctest::skip(!has_threads)) {
  cpu_set_t set;
  REQUIRE(sched_getaffinity(0, sizeof set, &set) == 0);
  const int cores = CPU_COUNT(&set);
  const auto check_threads = [](const std::string& launcher, int threads,
                                const std::string& fault = "none") {
    CAPTURE(launcher);
    const std::string command =
        "env -u OMP_NUM_THREADS " + launcher + program("faulty_job") + fault + " 600";
    check_contains(run_command(command, ScratchFolder()).out,
                   "rank 0 trained, threads: " + std::to_string(threads) + '\n');
  };
  for (const int ranks : {1, 2, 3}) check_threads(mpirun(ranks), std::max(1, cores / ranks));
  check_threads("OMP_NUM_THREADS=5 " + mpirun(2), 5);
  check_threads(mpirun(2), cores, "none-with-own-threads");
  check_threads(mpirun(1, "--bind-to hwthread"), 1);
  check_threads(mpirun(1, ""), cores);  // OpenMPI's own choice is one core
}

}  // namespace
