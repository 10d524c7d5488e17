// A table of kernels' speeds, each as a share of a device-to-device copy's in the same rounds.
#pragma once

#include <cstdio>
#include <functional>

#include "timing.hpp"

namespace bench {

class BandwidthTable {
 public:
  /// Each copy is of `source`.
  explicit BandwidthTable(const Values& source) : source_(source), target_(source.numel()) {
    std::printf("%s; copies of %.0f MiB; the target is %.0f%% of their speed\n",
                rt::cuda::device_name().c_str(), static_cast<double>(copied_bytes()) / (1 << 20),
                target);
    std::printf("%-24s %10s %10s  %s\n", "kernel", "GB/s", "copy GB/s", "share (quartiles)");
  }

  /// `bytes` is the least that `work` must read and write.
  void row(const char* name, Index bytes, const std::function<void()>& work) const {
    const auto copy = [&] {
      rt::detail::gpu::copy_async(target_.data(), source_.data(), copied_bytes(),
                                  cudaMemcpyDeviceToDevice, rt::cuda::stream());
    };
    Rounds copies, speeds, shares;
    for (int round = 0; round < rounds; ++round) {
      copies[round] = 2 * static_cast<double>(copied_bytes()) / seconds_per_call(copy) / 1e9;
      speeds[round] = static_cast<double>(bytes) / seconds_per_call(work) / 1e9;
      shares[round] = 100 * speeds[round] / copies[round];
    }
    std::printf("%-24s %10.0f %10.0f  %5.1f%% (%5.1f to %5.1f)  %s\n", name, quartile(speeds, 2),
                quartile(copies, 2), quartile(shares, 2), quartile(shares, 1), quartile(shares, 3),
                quartile(shares, 2) >= target ? "met" : "MISSED");
    std::fflush(stdout);
  }

 private:
  static constexpr double target = 80;

  std::size_t copied_bytes() const { return source_.numel() * sizeof(bf16); }

  Values source_;
  rt::detail::gpu::Scratch<bf16> target_;
};

}  // namespace bench
