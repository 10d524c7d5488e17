// Chooses MPI's all-reduce algorithm, and checks that its sums are right.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "retape/dist/group/group.hpp"
#include "retape/dist/group/packet.hpp"
#include "retape/dist/mpi/api.hpp"

namespace retape::detail {

/// The version of the MPI library that is loaded, which need not be the one that the program was
/// built with.
inline std::string mpi_library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  check_mpi(MPI_Get_library_version(text.data(), &length), "MPI_Get_library_version");
  const std::string_view all = text.data();
  return std::string(all.substr(0, all.find_first_of(",\n")));
}

/// The three parts of the version of Open MPI, or zeros for any other library.
inline std::array<int, 3> open_mpi_version() {
  constexpr std::string_view prefix = "Open MPI v";
  const std::string text = mpi_library_version();
  std::array<int, 3> version{};
  if (!text.starts_with(prefix)) return version;
  char dot = 0;
  std::istringstream(text.substr(prefix.size())) >> version[0] >> dot >> version[1] >> dot >>
      version[2];
  return version;
}

/// Selects Rabenseifner's algorithm, unless the user has chosen one. By default Open MPI sums in
/// place along a binomial tree, at half the bandwidth. With fewer elements than ranks,
/// Rabenseifner's falls back on a ring, whose sums in place are wrong before version 4.1.2
/// (open-mpi/ompi#9385), so earlier versions keep their default.
inline void choose_all_reduce_algorithm() {
  if (open_mpi_version() < std::array{4, 1, 2}) return;
  setenv("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "3", 0);
}

/// Throws on every rank if a known sum comes out wrong on any. Libraries choose their algorithm by
/// the count, so it tries fewer elements than ranks, a few more, and a long array.
inline void check_all_reduce(Group& group, std::string_view who) {
  dist::Communicator& communicator = group.communicator();
  const auto ranks = static_cast<std::size_t>(group.size());
  const auto term = [](std::size_t weight, std::size_t k) {
    return static_cast<double>(weight * (k + 1));
  };
  bool right = true;
  for (const std::size_t count : {std::size_t{1}, std::size_t{3}, ranks + 1, std::size_t{10'007}}) {
    std::vector<double> values(count);
    for (std::size_t k = 0; k < count; ++k) values[k] = term(group.rank() + 1, k);
    const dist::Communicator::Region region{values.data(), count,
                                            dist::Communicator::Type::float64};
    communicator.wait(communicator.all_reduce(region, dist::ReduceOp::sum), who);
    for (std::size_t k = 0; k < count; ++k) {
      right = right && values[k] == term(ranks * (ranks + 1) / 2, k);
    }
  }
  if (std::ranges::all_of(group.exchange(who, pack(right)), unpacked<bool>)) return;
  group.refuse(join(who, ": MPI_Iallreduce of ", mpi_library_version(),
                    " gives wrong sums; remove any choice of its algorithm, such as "
                    "coll_libnbc_iallreduce_algorithm, or use a later version"));
}

}  // namespace retape::detail
