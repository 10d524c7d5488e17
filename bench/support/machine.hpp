// The limits that the benchmarks are set against, measured on all of retape's threads.
#pragma once

#include <algorithm>

#include <retape/cpu/memory.hpp>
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
  retape::parallel_for(threads, cpu::parallel_grain,
                       [](retape::Index /*thread*/) {});  // wakes them
  const double seconds = seconds_of([=] {
    retape::parallel_for(threads, cpu::parallel_grain, [=](retape::Index /*thread*/) {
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

/// Reads some floats and changes others in place, with next to no arithmetic.
class MemoryPass {
 public:
  MemoryPass(retape::Index read, retape::Index written)
      : chunks_(retape::detail::ceil_div(written, chunk)),
        read_each_(read / chunks_ / 16 * 16),
        memory_(chunks_ * (read_each_ + chunk)) {
    std::fill_n(memory_.data(), chunks_ * (read_each_ + chunk), 0.0F);
  }

  void operator()() const {
    namespace cpu = retape::detail::cpu;
    float* const memory = memory_.data();
    retape::parallel_for(
        chunks_, chunk + read_each_, [=, chunks = chunks_, each = read_each_](retape::Index k) {
          float* to = memory + k * chunk;
          const float* from = memory + chunks * chunk + k * each;
          const float total = cpu::sum_lanes<float>(each, [=](retape::Index i) { return from[i]; });
          cpu::for_whole_blocks(chunk, [=](retape::Index i) { to[i] += total; });
        });
  }

 private:
  static constexpr retape::Index chunk = 256;

  retape::Index chunks_;
  retape::Index read_each_;
  retape::Scratch<float> memory_;
};

}  // namespace bench
