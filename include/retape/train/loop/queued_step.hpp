// A step whose work has been given to the device, and whose numbers have not been read.
#pragma once

#include <cmath>
#include <memory>

#include "retape/core/late_errors.hpp"
#include "retape/optim/gradients.hpp"
#include "retape/train/loop/context.hpp"
#include "retape/train/output/metrics_files.hpp"
#include "retape/train/output/stopwatch.hpp"

namespace retape::detail::training {

struct QueuedStep {
  StepMetrics known;  ///< with what the host knows by itself
  std::unique_ptr<MetricsCollector> metrics;
  optim::GradNorm norm;
  Stopwatch stopwatch;

  /// Waits for this step alone, and throws if it has failed. It is a collective.
  StepMetrics read(const Context& context, bool may_overflow) const {
    const auto require_finite = [&](double value, const char* what) {
      if (std::isfinite(value)) return;
      fail("training", "the ", what, " of step ", known.step, " is ", value, "; lower ",
           context.name("--lr"), ", or find the op with ", context.name("--detect-anomaly"));
    };
    const train::Totals totals = group_of(context.world).sharing_failure([&] {
      // After a bad index every rank's norm throws, which takes the fault off that rank's GPU.
      try {
        static_cast<void>(static_cast<double>(norm));
      } catch (const OtherRankError&) {  // NOLINT(bugprone-empty-catch): that rank tells the cause
      }
      return metrics->reduce(context.world);
    });
    StepMetrics all = known;
    all.loss = totals.loss();
    all.means = totals.means();
    if (totals.items() > 0) require_finite(all.loss, "loss");
    all.grad_norm = norm;
    if (!may_overflow) require_finite(all.grad_norm, "gradient norm");
    all.seconds = stopwatch.seconds();
    return all;
  }
};

}  // namespace retape::detail::training
