// The limits that the benchmarks are set against, measured on all of retape's threads.
#pragma once

#include <retape/cpu/threads.hpp>
#include <retape/cpu/vector.hpp>

#include "stopwatch.hpp"

namespace bench {

/// Multiply-adds of the build's widest vectors on registers alone, in FLOP/s.
inline double fma_peak(retape::Index rounds) {
  namespace cpu = retape::detail::cpu;
  using Floats = cpu::Vector<float>;
  constexpr int chains = 12;  // more than the latency times the number of units
  const int threads = retape::get_num_threads();
  const double seconds = seconds_of([=] {
    cpu::parallel_for(threads, cpu::parallel_grain, [=](retape::Index /*thread*/) {
      const volatile float unknown = 0.5F;
      const Floats factor = Floats{} + unknown;
      Floats sums[chains];  // NOLINT(*-avoid-c-arrays): std::array would drop the vector attribute
#pragma GCC unroll 12
      for (Floats& sum : sums) sum = Floats{} + unknown;
      for (retape::Index round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
        for (Floats& sum : sums) sum = sum * factor + factor;
      }
      Floats total{};
#pragma GCC unroll 12
      for (const Floats& sum : sums) total += sum;
      [[maybe_unused]] const volatile Floats kept = total;
    });
  });
  return 2.0 * chains * cpu::vector_size<float> * threads * static_cast<double>(rounds) / seconds;
}

}  // namespace bench
