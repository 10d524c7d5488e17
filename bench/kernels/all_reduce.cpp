// An fp32 all-reduce by bucket size: `mpirun -n 2 all_reduce`. Times are those of the slowest rank.
// The roofline is one pass of each rank over its bucket and another's, as in shared memory.
#include <algorithm>
#include <exception>
#include <iostream>
#include <vector>

#include <retape/dist/mpi/session.hpp>

#include "../support/sum_over_ranks.hpp"
#include "roofline.hpp"

namespace {

double seconds_of_slowest_rank(const auto& work) {
  MPI_Barrier(MPI_COMM_WORLD);
  double seconds = bench::seconds_of(work);
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

void all_reduce(benchmark::State& state, retape::dist::Communicator* communicator) {
  std::vector<float> bucket(state.range(0) / sizeof(float));
  const auto seconds_to_sum = [&](const auto& reduce) {
    std::ranges::fill(bucket, 1.0F);  // as in training, the rank has just written its bucket
    const double seconds = seconds_of_slowest_rank(reduce);
    const auto ranks = static_cast<float>(communicator->size());
    retape::require(std::ranges::count(bucket, ranks) == std::ssize(bucket), "all_reduce",
                    "the sum is wrong");
    return seconds;
  };
  const bench::MemoryPass memory(std::ssize(bucket), std::ssize(bucket));
  std::vector<double> ratios;
  bench::beside_floor(
      state,
      [&] {
        const double blocking = seconds_to_sum([&] {
          MPI_Allreduce(MPI_IN_PLACE, bucket.data(), static_cast<int>(bucket.size()), MPI_FLOAT,
                        MPI_SUM, MPI_COMM_WORLD);
        });
        const double own = seconds_to_sum([&] { bench::sum_over_ranks(*communicator, bucket); });
        ratios.push_back(blocking / own);
        return own;
      },
      [&] {
        memory();
        return seconds_of_slowest_rank(memory);
      });
  state.counters["against_blocking"] = bench::quantile(ratios, 0.5);
  state.SetBytesProcessed(state.iterations() * state.range(0));
}

struct Silence : benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& /*runs*/) override {}
};

}  // namespace

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  // What mpi_world() does, without the compile time of the whole library.
  retape::detail::initialize_mpi();
  retape::detail::MpiCommunicator communicator(MPI_COMM_WORLD);
  retape::require(communicator.size() > 1, "all_reduce", "it needs at least 2 ranks");
  retape::set_num_threads(1);
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns what is registered
  benchmark::RegisterBenchmark("all_reduce", &all_reduce, &communicator)
      ->RangeMultiplier(4)
      ->Range(64 << 10, 64 << 20)
      ->Apply(bench::timed_by_turns);
  Silence silence;
  benchmark::RunSpecifiedBenchmarks(communicator.rank() == 0 ? nullptr : &silence);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
