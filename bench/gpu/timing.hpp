// Times on the GPU's own clock.
#pragma once

#include <algorithm>
#include <array>
#include <functional>

#include "types.hpp"

namespace bench {

using rt::detail::gpu::check;

class TimedEvent {
 public:
  TimedEvent() { check(cudaEventCreateWithFlags(&event_, cudaEventDefault), "cudaEventCreate"); }
  TimedEvent(const TimedEvent&) = delete;
  TimedEvent& operator=(const TimedEvent&) = delete;
  ~TimedEvent() { cudaEventDestroy(event_); }

  void record() const { check(cudaEventRecord(event_, rt::cuda::stream()), "cudaEventRecord"); }

  double seconds_since(const TimedEvent& start) const {
    rt::cuda::synchronize();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.event_, event_), "cudaEventElapsedTime");
    return milliseconds / 1e3;
  }

 private:
  cudaEvent_t event_ = nullptr;
};

inline double seconds_per_call(const std::function<void()>& work, int calls = 5) {
  const TimedEvent start, end;
  work();  // warms up, and keeps the GPU busy while the host queues the rest
  start.record();
  for (int call = 0; call < calls; ++call) work();
  end.record();
  return end.seconds_since(start) / calls;
}

inline constexpr int rounds = 9;  // so that each quartile is one of them
using Rounds = std::array<double, rounds>;

inline double quartile(Rounds values, int which) {
  std::ranges::sort(values);
  return values[which * (rounds - 1) / 4];
}

}  // namespace bench
