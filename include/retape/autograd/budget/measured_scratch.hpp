// Remembers how much a backward step allocated, for the steps that a rehearsal cannot run.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <unordered_map>

namespace retape::detail::budget {

/// A step is known by a hash of its op and shapes.
class MeasuredScratch {
 public:
  struct Measurement {
    std::size_t bytes = 0;
    bool complete = false;  ///< the step last ran to its end, so it needs no more
  };

  Measurement of(std::uint64_t op) const {
    const auto found = known_.find(op);
    return found != known_.end() ? found->second : Measurement{};
  }

  void record(std::uint64_t op, Measurement seen) {
    if (known_.size() >= max_ops) known_.clear();
    Measurement& measured = known_[op];
    measured = {std::max(measured.bytes, seen.bytes), seen.complete};
  }

 private:
  static constexpr std::size_t max_ops = 65536;

  std::unordered_map<std::uint64_t, Measurement> known_;
};

}  // namespace retape::detail::budget
