// Mapped memory, from which blocks of any size are cut. Freed neighbours merge, so the memory of
// one batch serves the next, whatever their shapes.
#pragma once

#include <algorithm>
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

  bool has_gap(std::size_t bytes) const {
    return !by_size_.empty() && by_size_.rbegin()->first >= bytes;
  }

  /// Adds free memory, which merges with any gap that it touches.
  void add(void* memory, std::size_t bytes) {
    char* start = static_cast<char*>(memory);
    if (const auto after = gaps_.find(start + bytes); after != gaps_.end()) {
      bytes += after->second;
      remove_gap(after->first, after->second);
    }
    if (const auto next = gaps_.lower_bound(start); next != gaps_.begin()) {
      if (const auto [before, length] = *std::prev(next); before + length == start) {
        remove_gap(before, length);
        start = before;
        bytes += length;
      }
    }
    add_gap(start, bytes);
  }

  /// Cuts a block from the smallest gap that holds it. Returns null if there is none.
  void* take(std::size_t bytes) {
    const auto best = by_size_.lower_bound({bytes, nullptr});
    if (best == by_size_.end()) return nullptr;
    const auto [size, start] = *best;
    cut(start, size, bytes);
    blocks_[start] = bytes;
    return start;
  }

  /// Returns the block's size, or 0 if it is not from here.
  std::size_t give_back(void* block) {
    const auto taken = blocks_.extract(static_cast<char*>(block));
    if (!taken) return 0;
    add(block, taken.mapped());
    return taken.mapped();
  }

  /// Gives up the smallest gap, or its first `most` bytes. There must be a gap.
  std::pair<void*, std::size_t> release(std::size_t most) {
    const auto [size, start] = *by_size_.begin();
    cut(start, size, std::min(size, most));
    return {start, std::min(size, most)};
  }

 private:
  void cut(char* start, std::size_t size, std::size_t bytes) {
    remove_gap(start, size);
    if (size > bytes) add_gap(start + bytes, size - bytes);
  }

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

  std::map<char*, std::size_t> blocks_;
  std::map<char*, std::size_t> gaps_;
  std::set<std::pair<std::size_t, char*>> by_size_;
  std::size_t free_bytes_ = 0;
};

}  // namespace retape::detail
