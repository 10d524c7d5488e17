// Sets a benchmark against the least time that its arithmetic or its memory traffic could take.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <vector>

#include "../support/machine.hpp"
#include "../support/stopwatch.hpp"
#include "quantile.hpp"

namespace bench {

/// What an op cannot do without. Each element counts once, and as written if it is both.
struct Work {
  double flops = 0;
  retape::Index floats_read = 0;
  retape::Index floats_written = 0;
};

/// Times `op` and `floor`, which each return seconds, by turns: the machine's speed keeps changing.
void beside_floor(benchmark::State& state, const auto& op, const auto& floor) {
  op();
  std::vector<double> shares;
  for ([[maybe_unused]] const auto iteration : state) {
    const double seconds = op();
    state.SetIterationTime(seconds);
    shares.push_back(floor() / seconds);
  }
  state.counters["of_roofline"] = quantile(shares, 0.5);
  state.counters["quartile_1"] = quantile(shares, 0.25);
  state.counters["quartile_3"] = quantile(shares, 0.75);
}

void beside_roofline(benchmark::State& state, Work work, const auto& op) {
  const MemoryPass memory(work.floats_read, work.floats_written);
  bool arithmetic_binds = false;
  beside_floor(
      state, [&] { return seconds_when_warm(op); },
      [&] {
        const double arithmetic = work.flops > 0 ? work.flops / fma_peak(1'000'000) : 0;
        const double traffic = seconds_when_warm(memory);
        arithmetic_binds = arithmetic > traffic;
        return std::max(arithmetic, traffic);
      });
  state.SetLabel(arithmetic_binds ? "bound by arithmetic" : "bound by memory");
}

inline void timed_by_turns(benchmark::internal::Benchmark* benchmark) {
  benchmark->UseManualTime()->Iterations(41)->Unit(benchmark::kMicrosecond);
}

}  // namespace bench
