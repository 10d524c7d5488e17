// A GPU reports some errors only after later work has run. This counter records them.
#pragma once

#include <atomic>
#include <cstdint>

namespace retape::detail {

/// How many errors a device has thrown after the work that followed them had run. Gradients that
/// were begun before one of them may be wrong.
inline std::atomic<std::uint64_t> late_errors{0};

}  // namespace retape::detail
