// `sum_job MODE` prints the sum of three floats over all ranks.
//   plain: with the MPI library as it is.
//   4.1.1: the library behaves as Open MPI 4.1.1, through MPI's profiling interface.
//   thread: from a second thread.
//   funneled: likewise, after the program has started MPI for its main thread alone.
#include <cstdlib>
#include <future>
#include <iostream>
#include <string>
#include <string_view>

#include <retape/dist/mpi/api.hpp>
#include <retape/mpi.hpp>

namespace rt = retape;

namespace {
std::string_view mode;
}  // namespace

extern "C" int MPI_Get_library_version(char* text, int* length) {
  if (mode != "4.1.1") return PMPI_Get_library_version(text, length);
  constexpr std::string_view version = "Open MPI v4.1.1, package: Open MPI Distribution";
  text[version.copy(text, version.size())] = '\0';
  *length = static_cast<int>(version.size());
  return MPI_SUCCESS;
}

/// Algorithm 1 is the ring, and algorithm 3 falls back on it for short arrays. In place it is
/// wrong.
extern "C" int MPI_Iallreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op op,
                              MPI_Comm comm, MPI_Request* request) {
  const char* setting = std::getenv("OMPI_MCA_coll_libnbc_iallreduce_algorithm");
  const std::string_view algorithm = setting != nullptr ? setting : "0";
  const bool ring = algorithm == "1" || (algorithm == "3" && count < 4);
  const bool wrong = mode == "4.1.1" && ring && from == MPI_IN_PLACE;
  return PMPI_Iallreduce(from, to, count, type, wrong ? MPI_PROD : op, comm, request);
}

int main(int argc, char** argv) try {
  rt::require(argc == 2, "usage", "sum_job MODE");
  mode = argv[1];
  int provided = 0;
  if (mode == "funneled") MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  const auto world = rt::dist::mpi_world();
  const auto reduce = [&] {
    return rt::dist::all_reduce(world, rt::full<float>({3}, world.rank() + 1)).to_vector();
  };
  const bool in_thread = mode == "thread" || mode == "funneled";
  const auto sums = in_thread ? std::async(std::launch::async, reduce).get() : reduce();
  std::cout << rt::detail::join("rank ", world.rank(), ": ", sums[0], ' ', sums[1], ' ', sums[2],
                                '\n');
  if (mode == "funneled") MPI_Finalize();
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << error.what() + std::string("\n");
  return EXIT_FAILURE;
}
