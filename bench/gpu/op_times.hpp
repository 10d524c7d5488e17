// Where a training step's time goes on the GPU, op by op. Events do it, so no profiler is needed.
#pragma once

#include <cstdio>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "timing.hpp"

namespace bench {

class OpTimes {
 public:
  /// Prints the step's time, and then each op's share of one more step.
  static void print(const std::function<void()>& step) {
    step();  // compiles cuDNN's plans
    Rounds seconds;
    for (double& each : seconds) each = seconds_per_call(step, 3);
    std::printf("step: %.2f ms (quartiles %.2f to %.2f)\n", 1e3 * quartile(seconds, 2),
                1e3 * quartile(seconds, 1), 1e3 * quartile(seconds, 3));
    std::printf("attention: %s\nfallbacks: %s\n", rt::cuda::take_attention_paths().c_str(),
                rt::cuda::take_fallbacks().c_str());

    OpTimes times;
    current = &times;
    static constexpr rt::detail::Profiler timer{.begin = &begin, .end = &end};
    const rt::detail::Profiler* const earlier = rt::detail::profiler.exchange(&timer);
    // The first pass makes the events, and lets the host get ahead of the GPU for the second.
    for (int pass = 0; pass < 2; ++pass) {
      times.used_ = 0;
      step();
    }
    rt::detail::profiler = earlier;
    current = nullptr;
    times.print_ops();
  }

 private:
  struct Range {
    std::string name;
    TimedEvent start, end;
  };

  static inline OpTimes* current = nullptr;

  /// An op that another one calls counts as part of that one.
  static void begin(std::string_view name, std::string_view category) {
    if (current->depth_++ > 0) return;
    if (current->used_ == current->ranges_.size()) current->ranges_.emplace_back();
    Range& range = current->ranges_[current->used_];
    range.name = rt::detail::join(category, ": ", name);
    range.start.record();
  }

  static void end() {
    if (--current->depth_ == 0) current->ranges_[current->used_++].end.record();
  }

  void print_ops() const {
    struct Total {
      double seconds = 0;
      int calls = 0;
    };
    std::map<std::string, Total> totals;
    for (std::size_t k = 0; k < used_; ++k) {
      Total& total = totals[ranges_[k].name];
      total.seconds += ranges_[k].end.seconds_since(ranges_[k].start);
      ++total.calls;
    }
    std::multimap<double, std::string, std::greater<>> slowest_first;
    for (const auto& [name, total] : totals) slowest_first.emplace(total.seconds, name);
    std::printf("%-36s %6s %10s\n", "op", "calls", "ms");
    for (const auto& [seconds, name] : slowest_first) {
      std::printf("%-36s %6d %10.3f\n", name.c_str(), totals[name].calls, 1e3 * seconds);
    }
  }

  std::deque<Range> ranges_;
  std::size_t used_ = 0;
  int depth_ = 0;
};

}  // namespace bench
