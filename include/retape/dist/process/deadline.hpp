// Time-outs for calls that have none of their own, such as the start of MPI or NCCL.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "retape/core/error.hpp"
#include "retape/dist/communicator.hpp"

namespace retape::detail {

inline constexpr dist::Seconds default_timeout = std::chrono::minutes(10);

/// Prints the message and ends the process, unless the Deadline is destroyed within the limit.
class Deadline {
 public:
  Deadline(dist::Seconds limit, std::string message)
      : thread_([limit, line = std::move(message) + '\n', met = met_.get_future()] {
          const dist::Seconds year = std::chrono::years(1);  // infinity would overflow the clock
          if (met.wait_for(std::min(limit, year)) == std::future_status::ready) return;
          std::fputs(line.c_str(), stderr);
          std::_Exit(EXIT_FAILURE);
        }) {}
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline() { met_.set_value(); }

 private:
  std::promise<void> met_;
  std::jthread thread_;
};

/// Bounds the start of MPI or NCCL, both of which wait for all ranks.
inline Deadline start_up_deadline(std::string_view who, dist::Seconds timeout) {
  return {timeout,
          join(who, ": timed out after ", timeout.count(), " s; some rank has not called it")};
}

inline void require_positive_timeout(std::string_view who, dist::Seconds timeout) {
  require(timeout.count() > 0, who, "the time-out must be positive, but it is ", timeout.count(),
          " s");
}

}  // namespace retape::detail
