#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <unordered_map>

namespace retape::detail::budget {

/// What ops that cannot be rehearsed were seen to allocate in backward, by a digest of each.
class Appetites {
 public:
  struct Appetite {
    std::size_t bytes = 0;
    bool complete = false;  ///< it last ran to its end, so that these bytes are all
  };

  Appetite of(std::uint64_t op) const {
    const auto found = known_.find(op);
    return found != known_.end() ? found->second : Appetite{};
  }

  void note(std::uint64_t op, Appetite seen) {
    if (known_.size() >= most_ops) known_.clear();
    Appetite& appetite = known_[op];
    appetite = {std::max(appetite.bytes, seen.bytes), seen.complete};
  }

 private:
  static constexpr std::size_t most_ops = 65536;

  std::unordered_map<std::uint64_t, Appetite> known_;
};

}  // namespace retape::detail::budget
