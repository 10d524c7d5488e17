// Splits a Communicator's region into the ranks' parts. The MPI and NCCL transports share it.
#pragma once

#include <array>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/dist/communicator.hpp"

namespace retape::detail {

inline std::size_t bytes_per_element(const dist::Communicator::Region& region) {
  return std::array{1, 8, 4, 8}[static_cast<std::size_t>(region.type)];
}

inline void* address_in(const dist::Communicator::Region& region, std::size_t element) {
  return static_cast<std::byte*>(region.data) + element * bytes_per_element(region);
}

inline void check_counts(const dist::Communicator::Region& region,
                         std::span<const std::size_t> counts, int ranks) {
  require(std::ssize(counts) == ranks && std::reduce(counts.begin(), counts.end()) == region.count,
          "Communicator", "counts must have one entry per rank, and add up to the region's count");
}

inline std::vector<dist::Communicator::Region> parts_of(const dist::Communicator::Region& region,
                                                        std::span<const std::size_t> counts) {
  std::vector<dist::Communicator::Region> parts;
  std::size_t first = 0;
  for (const std::size_t count : counts) {
    parts.push_back({address_in(region, first), count, region.type, region.device});
    first += count;
  }
  return parts;
}

}  // namespace retape::detail
