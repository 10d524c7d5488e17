#pragma once

#include <chrono>

namespace bench {

double seconds_of(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Of a second run, for which the caches hold what they can.
double seconds_when_warm(const auto& work) {
  work();
  return seconds_of(work);
}

}  // namespace bench
