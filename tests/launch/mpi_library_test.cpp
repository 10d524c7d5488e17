// What retape assumes of the MPI library: that its sums are right, and which threads may call it.
#include <doctest/doctest.h>

#include <cstdlib>
#include <string>

#include "support/program.hpp"

namespace mpi_library_test {

using namespace retape::testing;

ProgramResult run_sums(const std::string& mode, const std::string& environment = "") {
  return run_command(environment + ' ' + mpirun(4) + program("sum_job") + mode, ScratchFolder());
}

void check_sums(const ProgramResult& result) {
  CAPTURE(result.err);
  CHECK(result.status == 0);
  for (const std::string rank : {"0", "1", "2", "3"}) {
    check_contains(result.out, "rank " + rank + ": 10 10 10\n");
  }
}

void check_refused(const ProgramResult& result, const std::string& cause) {
  CHECK(result.status != 0);
  CHECK(result.status != timed_out);
  CHECK(result.out == "");
  check_contains(result.err, cause);
}

const std::string ring = "OMPI_MCA_coll_libnbc_iallreduce_algorithm=1";

TEST_CASE("fewer elements than ranks are summed right") {
  check_sums(run_sums("plain"));
  check_sums(run_sums("4.1.1"));
}

TEST_CASE("an algorithm whose sums are wrong is refused at the start") {
  check_refused(run_sums("4.1.1", ring), "Open MPI v4.1.1 gives wrong sums");
}

// RETAPE_TEST_OLD_MPI names the prefix of an installation, such as conda-forge's openmpi=4.1.1.
TEST_CASE("both hold with the real Open MPI 4.1.1" *
          doctest::skip(std::getenv("RETAPE_TEST_OLD_MPI") == nullptr)) {
  const std::string old =
      R"(PATH="$RETAPE_TEST_OLD_MPI/bin:$PATH" LD_LIBRARY_PATH="$RETAPE_TEST_OLD_MPI/lib" )";
  check_sums(run_sums("plain", old));
  check_refused(run_sums("plain", old + ring), "Open MPI v4.1.1 gives wrong sums");
}

TEST_CASE("a second thread may run collectives only if MPI's thread level allows it") {
  check_sums(run_sums("thread"));
  check_refused(run_sums("funneled"), "MPI provides only MPI_THREAD_FUNNELED");
}

}  // namespace mpi_library_test
