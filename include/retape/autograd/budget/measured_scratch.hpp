#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <unordered_map>

namespace retape::detail::budget {

/// What ops that cannot be rehearsed were seen to allocate in backward, by a digest of each.
class MeasuredScratch {
 public:
  struct Measurement {
    std::size_t bytes = 0;
    bool complete = false;  ///< it last ran to its end, so that these bytes are all
  };

  Measurement of(std::uint64_t op) const {
    const auto found = known_.find(op);
    return found != known_.end() ? found->second : Measurement{};
  }

  void note(std::uint64_t op, Measurement seen) {
    if (known_.size() >= max_ops) known_.clear();
    Measurement& measured = known_[op];
    measured = {std::max(measured.bytes, seen.bytes), seen.complete};
  }

 private:
  static constexpr std::size_t max_ops = 65536;

  std::unordered_map<std::uint64_t, Measurement> known_;
};

}  // namespace retape::detail::budget
