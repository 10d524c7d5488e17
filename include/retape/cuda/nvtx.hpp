// Shows ops as NVTX ranges in Nsight Systems.
#pragma once

#include <nvtx3/nvToolsExt.h>

#include <array>
#include <cstddef>
#include <string_view>

#include "retape/core/profiler.hpp"

namespace retape::detail::gpu {

/// Opens a range such as "backward: linear". Without a profiler attached, NVTX returns at once.
inline void begin_nvtx_range(std::string_view name, std::string_view category) {
  std::array<char, 96> text{};
  std::size_t length = 0;
  for (const std::string_view part : {category, std::string_view(": "), name}) {
    length += part.copy(text.data() + length, text.size() - 1 - length);
  }
  nvtxRangePushA(text.data());
}

inline constexpr Profiler nvtx{.begin = &begin_nvtx_range, .end = [] { nvtxRangePop(); }};

}  // namespace retape::detail::gpu
