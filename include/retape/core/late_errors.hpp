// A GPU reports some errors only after later work has run. This file has their count.
#pragma once

#include <atomic>
#include <cstdint>

#include "retape/core/error.hpp"

namespace retape::detail {

/// How many errors a device has thrown after the work that followed them had run. Gradients that
/// were begun before one of them may be wrong.
inline std::atomic<std::uint64_t> late_errors{0};

/// The late error of a rank whose own indices were good. Its gradients include another rank's.
class OtherRankError : public Error {
 public:
  using Error::Error;
};

}  // namespace retape::detail
