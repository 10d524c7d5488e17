// The GPU's hashes of memory, by which ranks and replays compare values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "retape/cuda/device_table.hpp"
#include "retape/kernels/inspection.cuh"

namespace retape::detail::gpu {

struct Digests {
  /// All spans share one launch.
  static Download digests(std::span<const ByteSpan> spans) {
    using Sum = unsigned long long;  // the type that atomicAdd takes
    const Scratch<Sum> totals(std::ssize(spans));
    const std::size_t bytes = spans.size() * sizeof(Sum);
    clear(totals.data(), bytes);
    const DeviceTable<kernels::Digested<Sum>> table(spans, [&](const ByteSpan& span) {
      return kernels::Digested<Sum>{static_cast<const std::uint8_t*>(span.data),
                                    totals.data() + (&span - spans.data())};
    });
    launch("digest", kernels::digest<Sum>, table.geometry(), table.table());
    return Transfers::download_later(totals.data(), bytes);
  }
};

}  // namespace retape::detail::gpu
