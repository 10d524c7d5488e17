// Wall time, for the times of steps and for the timer of saves.
#pragma once

#include <chrono>

namespace retape::detail::training {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace retape::detail::training
