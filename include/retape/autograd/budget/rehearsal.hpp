// Measures the gradients and scratch of each backward step before any step runs. Gradients share,
// reuse and copy each other's memory by rules that only GradientFlow knows, and kernels have
// scratch of their own. So the real code runs once without data, while an allocator counts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "retape/autograd/backward/backward_plan.hpp"
#include "retape/autograd/backward/gradient_flow.hpp"

namespace retape::detail::budget {

/// The bytes in gradients and scratch around one op's backward. No recomputation changes them.
struct Footprint {
  std::size_t before = 0;
  std::size_t peak = 0;
  std::size_t after = 0;
};

/// Returns the footprints by `Entry::slot`.
inline std::vector<Footprint> rehearse(const BackwardPlan& plan, CachingAllocator& device) {
  // The address is aligned as real blocks are, and lies in the null page, so a stray access faults.
  const CachingAllocator::System nowhere{
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      .allocate = [](std::size_t) { return reinterpret_cast<void*>(std::uintptr_t{1024}); },
      .free = [](void*) {},
      .cache = false};
  CachingAllocator counted(nowhere);
  CachingAllocator uncounted(nowhere);
  const Rehearsal stage{&device, &counted, &uncounted};
  const ScopedValue staged(rehearsal, &stage);
  const NoGrad no_grad;
  const ScopedValue quiet(detecting_anomalies, false);
  const ScopedValue origin(current_origin(), {});

  const auto any_value = std::make_shared<Storage>(uncounted, 0);
  GradientFlow flow(plan.graph, false);
  flow.seed(plan.seed);
  std::vector<Footprint> footprints(plan.graph.entries().size());
  std::size_t level = counted.stats().activation_bytes;
  for (const Step& step : plan.steps) {
    if (step.kind != Step::Kind::backward) continue;
    counted.reset_peak();
    flow.propagate(*step.entry, [&](const Value&) { return std::shared_ptr(any_value); });
    const MemoryStats stats = counted.stats();
    footprints[step.entry->slot] = {level, stats.peak_activation_bytes, stats.activation_bytes};
    level = stats.activation_bytes;
  }
  return footprints;
}

}  // namespace retape::detail::budget
