// Runs code with little memory to spare.
#pragma once

#include <doctest/doctest.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <fstream>
#include <functional>
#include <new>
#include <string>
#include <string_view>

#include "retape/core/error.hpp"

namespace retape::testing {

/// While in scope, the address space can grow by only that many MiB.
class MemoryCap {
 public:
  explicit MemoryCap(rlim_t mebibytes) {
    malloc_trim(0);  // what earlier tests freed would add to the room
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    require(pages > 0 && getrlimit(RLIMIT_AS, &usual_) == 0, "MemoryCap", "cannot read the usage");
    const rlim_t bytes = pages * static_cast<rlim_t>(getpagesize()) + (mebibytes << 20U);
    const rlimit tight{std::min(bytes, usual_.rlim_cur), usual_.rlim_max};
    require(setrlimit(RLIMIT_AS, &tight) == 0, "MemoryCap", "cannot set the limit");
  }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap() { setrlimit(RLIMIT_AS, &usual_); }

 private:
  rlimit usual_{};
};

/// The start of retape's message, or "out of memory", or "accepted".
inline std::string capped_outcome(const std::function<void()>& action, rlim_t mebibytes = 64) try {
  const MemoryCap cap(mebibytes);
  action();
  return "accepted";
} catch (const Error& error) {
  return std::string(std::string_view(error.what()).substr(0, 1000));
} catch (const std::bad_alloc&) {
  return "out of memory";
}

inline void check_capped_refusal(const std::function<void()>& action, const std::string& cause,
                                 rlim_t mebibytes = 64) {
  const std::string outcome = capped_outcome(action, mebibytes);
  CAPTURE(outcome);
  CAPTURE(cause);
  CHECK(outcome.find(cause) != std::string::npos);
}

inline std::string repeat(std::string_view part, std::size_t count) {
  std::string text(part);
  text.reserve(part.size() * count);
  while (text.size() < part.size() * count) text.append(text, 0, part.size() * count - text.size());
  return text;
}

}  // namespace retape::testing
