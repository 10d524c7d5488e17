// The buffer in which the ranges of several arrays travel as one collective. It has all of rank 0's
// ranges, then all of rank 1's, and so on.
#pragma once

#include <cstddef>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "retape/core/pager.hpp"
#include "retape/dist/group/region.hpp"

namespace retape::detail {

/// The arrays are contiguous, and have one type. A single array already has that order, so it is
/// its own buffer.
class RankMajor {
 public:
  RankMajor(std::vector<Array> arrays, int rank, int ranks, MemoryKind kind)
      : arrays_(std::move(arrays)), rank_(rank), ranks_(ranks), is_in_place_(arrays_.size() == 1) {
    for (const Array& array : arrays_) {
      sizes_.push_back(array.shape().numel());
      offsets_.push_back(std::exchange(width_, width_ + range_size(sizes_.back(), ranks)));
    }
    const ArrayType& type = *arrays_.front().type;
    buffer_ = is_in_place_ ? arrays_.front() : Array::allocate(type, {ranks * width_}, kind);
    if (!is_in_place_ && std::reduce(sizes_.begin(), sizes_.end()) < ranks * width_)
      type.zero(buffer_);
    pin_.emplace(buffer_.storage);
  }

  const Array& buffer() const { return buffer_; }

  /// The ranks' parts of the buffer, where an element counts as `unit`.
  std::vector<std::size_t> counts(std::size_t unit) const {
    if (is_in_place_) return range_counts(buffer_, ranks_, unit);
    return std::vector(ranks_, static_cast<std::size_t>(width_) * unit);
  }

  /// This rank's range of array `k`, in the buffer.
  Array own_range(std::size_t k) const {
    const ElementRange range = range_of_rank(sizes_[k], rank_, ranks_);
    const Index start = is_in_place_ ? range.start : rank_ * width_ + offsets_[k];
    return ElementRange{start, start + range.size()}.of(buffer_);
  }

  void pack_own_ranges() const {
    for (std::size_t k = 0; !is_in_place_ && k < arrays_.size(); ++k) {
      range_of_rank(sizes_[k], rank_, ranks_).of(arrays_[k]).copy_to(own_range(k));
    }
  }

  /// Afterwards the buffer alone has the elements.
  void pack_and_release() {
    for_each_pair(
        [](const Array& in_array, const Array& in_buffer) { in_array.copy_to(in_buffer); });
    arrays_.clear();
  }

  void unpack() const {
    for_each_pair(
        [](const Array& in_array, const Array& in_buffer) { in_buffer.copy_to(in_array); });
  }

 private:
  /// An array's full ranges are the rows of one matrix, and a shorter one may follow them.
  void for_each_pair(const auto& use) const {
    for (std::size_t k = 0; !is_in_place_ && k < arrays_.size(); ++k) {
      if (sizes_[k] == 0) continue;
      const Index size = range_size(sizes_[k], ranks_);
      const Index full = sizes_[k] / size;
      if (full > 0) {
        use(arrays_[k].viewed(Layout::contiguous({full, size}, arrays_[k].layout.offset)),
            buffer_.viewed({{full, size}, {width_, 1}, offsets_[k]}));
      }
      const ElementRange rest{full * size, sizes_[k]};
      const Index start = full * width_ + offsets_[k];
      if (rest.size() > 0)
        use(rest.of(arrays_[k]), ElementRange{start, start + rest.size()}.of(buffer_));
    }
  }

  std::vector<Array> arrays_;
  int rank_;
  int ranks_;
  bool is_in_place_;
  std::vector<Index> sizes_;
  std::vector<Index> offsets_;  // within a rank's part
  Index width_ = 0;             // of a rank's part
  Array buffer_;
  std::optional<PinnedBlock> pin_;
};

}  // namespace retape::detail
