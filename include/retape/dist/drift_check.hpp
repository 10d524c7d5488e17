#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "retape/dist/replicas.hpp"

namespace retape::detail {

/// Notices replicas that have parted, as when one rank skips an optimizer step. Counts of updates
/// travel in every header; the values are compared only when those differ.
class DriftCheck {
 public:
  explicit DriftCheck(const Replicas& replicas) : replicas_(&replicas), start_(versions()) {}

  /// Since the replicas were last known to be equal.
  std::uint64_t updates() const { return versions() - start_; }

  void compare_values(Group& group) {
    using Checksums = std::vector<std::size_t>;
    const Checksums own = group.sharing_failure([&] {
      Checksums sums;
      for (std::size_t k = 0; k < replicas_->size(); ++k) {
        sums.push_back(checksum((*replicas_)[k].precise()));
      }
      return sums;
    });
    const std::vector<std::string> packets =
        group.exchange("the comparison of replicas", pack(own));
    const auto expected = unpacked<Checksums>(packets.front());
    for (std::size_t rank = 1; rank < packets.size(); ++rank) {
      const auto differing =
          std::ranges::mismatch(expected, unpacked<Checksums>(packets[rank])).in1;
      if (differing == expected.end()) continue;
      group.refuse(join("DataParallel: ", replicas_->description(differing - expected.begin()),
                        " on rank ", rank,
                        " differs from rank 0's; every rank must make every update, even with no "
                        "data of its own, or call broadcast_parameters()"));
    }
    start_ = versions();
  }

 private:
  static std::size_t checksum(const Array& array) {
    std::string bytes(bytes_of(array).count, '\0');
    array.type->download(array.address(), bytes.data(), bytes.size());
    return std::hash<std::string>()(bytes);
  }

  std::uint64_t versions() const {
    std::uint64_t total = 0;
    for (std::size_t k = 0; k < replicas_->size(); ++k) total += (*replicas_)[k].version;
    return total;
  }

  const Replicas* replicas_;
  std::uint64_t start_;
};

}  // namespace retape::detail
