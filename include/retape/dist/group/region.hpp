// Describes arrays as the regions that a Communicator takes.
#pragma once

#include <cstdint>
#include <vector>

#include "retape/core/dtype.hpp"
#include "retape/core/shard.hpp"
#include "retape/dist/communicator.hpp"

namespace retape::detail {

/// The region of a contiguous array of any type, for collectives that only copy.
inline dist::Communicator::Region bytes_of(const Array& array) {
  return {array.address(),
          static_cast<std::size_t>(array.shape().numel()) * array.type->element_bytes,
          dist::Communicator::Type::byte, array.type->device};
}

/// The region of a contiguous array of float, double or int64, for collectives that reduce.
inline dist::Communicator::Region numbers_of(const Array& array) {
  using Type = dist::Communicator::Type;
  const Type type = !array.type->floating                          ? Type::int64
                    : array.type->element == element_name<float>() ? Type::float32
                                                                   : Type::float64;
  return {array.address(), static_cast<std::size_t>(array.shape().numel()), type,
          array.type->device};
}

/// The sizes of the ranks' ranges of an array, where an element counts as `unit`.
inline std::vector<std::size_t> range_counts(const Array& array, int ranks, std::size_t unit) {
  std::vector<std::size_t> counts(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    counts[rank] =
        static_cast<std::size_t>(range_of_rank(array.shape().numel(), rank, ranks).size()) * unit;
  }
  return counts;
}

}  // namespace retape::detail
