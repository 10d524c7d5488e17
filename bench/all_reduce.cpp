// The bandwidth of an fp32 all-reduce by bucket size, through retape's Communicator and through a
// blocking MPI_Allreduce, in interleaved rounds: `mpirun -n 2 all_reduce [ROUNDS]`. Bandwidth is a
// bucket's bytes over the median time of the slowest rank.
#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include <retape/core/bytes.hpp>
#include <retape/dist/mpi_session.hpp>

#include "stopwatch.hpp"
#include "sum_over_ranks.hpp"

namespace {

constexpr std::size_t smallest_bytes = std::size_t{64} << 10U;
constexpr std::size_t largest_bytes = std::size_t{64} << 20U;

double seconds_of_slowest_rank(std::vector<float>& bucket, int ranks, const auto& reduce) {
  std::ranges::fill(bucket, 1.0F);  // as in training, the rank has just written its bucket
  MPI_Barrier(MPI_COMM_WORLD);
  double seconds = bench::seconds_of(reduce);
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  retape::require(std::ranges::count(bucket, static_cast<float>(ranks)) == std::ssize(bucket),
                  "all_reduce", "the sum is wrong");
  return seconds;
}

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values.at(static_cast<std::size_t>(share * static_cast<double>(values.size())));
}

void compare(retape::dist::Communicator& communicator, std::size_t bytes, int rounds) {
  std::vector<float> bucket(bytes / sizeof(float));
  std::vector<double> ours;
  std::vector<double> theirs;
  std::vector<double> ratios;
  for (int round = -1; round < rounds; ++round) {
    const double own = seconds_of_slowest_rank(
        bucket, communicator.size(), [&] { bench::sum_over_ranks(communicator, bucket); });
    const double peer = seconds_of_slowest_rank(bucket, communicator.size(), [&] {
      MPI_Allreduce(MPI_IN_PLACE, bucket.data(), static_cast<int>(bucket.size()), MPI_FLOAT,
                    MPI_SUM, MPI_COMM_WORLD);
    });
    if (round < 0) continue;  // warm-up
    ours.push_back(own);
    theirs.push_back(peer);
    ratios.push_back(peer / own);
  }
  if (communicator.rank() != 0) return;
  const double gigabytes = static_cast<double>(bytes) / 1e9;
  std::printf(
      "%9s: retape %5.2f GB/s, MPI_Allreduce %5.2f GB/s, ratio %.2fx (quartiles %.2f to %.2f)\n",
      retape::detail::readable_bytes(bytes).c_str(), gigabytes / quantile(ours, 0.5),
      gigabytes / quantile(theirs, 0.5), quantile(ratios, 0.5), quantile(ratios, 0.25),
      quantile(ratios, 0.75));
}

}  // namespace

int main(int argc, char** argv) try {
  const int rounds = argc > 1 ? std::stoi(argv[1]) : 51;
  retape::require(argc <= 2 && rounds > 0, "usage", "mpirun -n 2 all_reduce [ROUNDS]");
  // What mpi_world() does, without the compile time of the whole library.
  retape::detail::initialize_mpi();
  retape::detail::MpiCommunicator communicator(MPI_COMM_WORLD);
  retape::require(communicator.size() > 1, "all_reduce", "it needs at least 2 ranks");
  for (std::size_t bytes = smallest_bytes; bytes <= largest_bytes; bytes *= 2) {
    compare(communicator, bytes, rounds);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
