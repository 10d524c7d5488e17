// Large segments of memory, from which blocks of any size are cut. Freed neighbours merge, so the
// memory of one batch serves the next, whatever their shapes.
#pragma once

#include <cstddef>
#include <iterator>
#include <map>
#include <set>
#include <utility>

namespace retape::detail {

class Arena {
 public:
  /// The bytes that no block has.
  std::size_t free_bytes() const { return free_bytes_; }

  void add_segment(void* memory, std::size_t bytes) {
    segments_[static_cast<char*>(memory)] = bytes;
    add_gap(static_cast<char*>(memory), bytes);
  }

  /// Cuts a block from the smallest gap that holds it. Returns null if there is none.
  void* take(std::size_t bytes) {
    const auto best = by_size_.lower_bound({bytes, nullptr});
    if (best == by_size_.end()) return nullptr;
    const auto [size, start] = *best;
    remove_gap(start, size);
    if (size > bytes) add_gap(start + bytes, size - bytes);
    return start;
  }

  /// Returns false, and does nothing, for a block that is not from here.
  bool give_back(void* block, std::size_t bytes) {
    char* start = static_cast<char*>(block);
    const auto later = segments_.upper_bound(start);
    if (later == segments_.begin()) return false;
    const auto [first, size] = *std::prev(later);
    if (start >= first + size) return false;
    if (const auto after = gaps_.find(start + bytes);
        after != gaps_.end() && after->first < first + size) {
      bytes += after->second;
      remove_gap(after->first, after->second);
    }
    if (const auto next = gaps_.lower_bound(start); start > first && next != gaps_.begin()) {
      if (const auto [before, length] = *std::prev(next); before + length == start) {
        remove_gap(before, length);
        start = before;
        bytes += length;
      }
    }
    add_gap(start, bytes);
    return true;
  }

  /// Gives up a segment that has no blocks, with its size. Returns null if there is none.
  std::pair<void*, std::size_t> release_segment() {
    for (const auto& segment : segments_) {
      const auto [first, size] = segment;
      if (!by_size_.contains({size, first})) continue;
      remove_gap(first, size);
      segments_.erase(first);
      return {first, size};
    }
    return {};
  }

 private:
  void add_gap(char* start, std::size_t bytes) {
    gaps_[start] = bytes;
    by_size_.emplace(bytes, start);
    free_bytes_ += bytes;
  }

  void remove_gap(char* start, std::size_t bytes) {
    gaps_.erase(start);
    by_size_.erase({bytes, start});
    free_bytes_ -= bytes;
  }

  std::map<char*, std::size_t> segments_;
  std::map<char*, std::size_t> gaps_;
  std::set<std::pair<std::size_t, char*>> by_size_;
  std::size_t free_bytes_ = 0;
};

}  // namespace retape::detail
