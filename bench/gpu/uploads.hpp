// What a batch of 256 images costs the training thread, if a worker has pinned it and if not.
#pragma once

#include <cstdio>
#include <future>
#include <vector>

#include "../support/stopwatch.hpp"
#include "timing.hpp"

namespace bench {

inline void time_uploads() {
  constexpr double target_seconds = 2e-3;
  const rt::Shape shape{256, 3, 224, 224};
  const std::vector<float> pixels(shape.numel(), 0.5F);
  const auto pin = [&] { return rt::Pinned<bf16, Cuda>(shape, pixels); };
  Rounds pinned, direct;
  for (int round = -1; round < rounds; ++round) {  // the first fills the pools
    rt::Pinned<bf16, Cuda> batch = std::async(std::launch::async, pin).get();
    const double of_pinned = seconds_of([&] {
      batch.upload();
      batch = {};
    });
    rt::cuda::synchronize();
    const double of_direct = seconds_of([&] { rt::tensor<bf16, Cuda>(shape, pixels); });
    rt::cuda::synchronize();
    if (round < 0) continue;
    pinned[round] = of_pinned;
    direct[round] = of_direct;
  }
  std::printf("converted and uploaded by the training thread: %.2f ms\n",
              1e3 * quartile(direct, 2));
  std::printf("256 pinned images: %.3f ms (quartiles %.3f to %.3f), target %.0f ms, %s\n",
              1e3 * quartile(pinned, 2), 1e3 * quartile(pinned, 1), 1e3 * quartile(pinned, 3),
              1e3 * target_seconds, quartile(pinned, 2) < target_seconds ? "met" : "MISSED");
}

}  // namespace bench
