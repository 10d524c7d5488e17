// How a budget's planning time grows with the tape: a residual chain of tiny ops, in a tenth of its
// plain memory. It prints microseconds per entry, for the first step and the two after it.
#include <cstddef>
#include <iomanip>
#include <iostream>

#include <retape/retape.hpp>

namespace rt = retape;

namespace {

constexpr int entries_per_block = 4;

void step(const rt::Tensor<float>& weight, int entries) {
  rt::Tensor<float> x = weight;
  for (int block = 0; block < entries / entries_per_block; ++block) {
    const rt::Tensor<float> hidden = rt::tanh(rt::matmul(rt::softmax(x), weight));
    x = x + hidden;
  }
  rt::sum(x).backward();
}

double planning_seconds(const rt::Tensor<float>& weight, int entries) {
  const rt::Trace trace({.max_events = 10'000'000});
  step(weight, entries);
  double seconds = 0;
  for (const rt::TraceEvent& event : trace.events()) {
    if (event.category == "schedule") seconds += event.seconds;
  }
  return seconds;
}

}  // namespace

int main() try {
  const auto weight = rt::randn<float>({8, 8}).requires_grad_();
  std::cout << "entries   step 1   step 2   step 3   recomputed forward passes\n" << std::fixed;
  for (const int entries : {1'000, 10'000, 100'000}) {
    rt::reset_peak_memory_stats();
    step(weight, entries);
    const rt::MemoryBudget budget(rt::memory_stats().peak_activation_bytes / 10);
    std::cout << std::setw(7) << entries << std::setprecision(2);
    for (int repeat = 0; repeat < 3; ++repeat) {
      std::cout << std::setw(9) << 1e6 * planning_seconds(weight, entries) / entries;
    }
    const rt::MemoryReport report = budget.report();
    using Pass = rt::MemoryReport::Pass;
    std::cout << std::setw(9) << report.cost(Pass::recompute) / report.cost(Pass::forward) << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
