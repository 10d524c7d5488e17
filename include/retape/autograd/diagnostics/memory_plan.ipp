#pragma once

#include <cmath>
#include <iomanip>
#include <string_view>

#include "retape/autograd/diagnostics/memory_plan.hpp"
#include "retape/core/bytes.hpp"

namespace retape {

RETAPE_INLINE std::ostream& operator<<(std::ostream& out, const MemoryPlan& plan) {
  using detail::join;
  using detail::readable_bytes;
  const auto cells = [&](std::string_view kind, std::string_view kept, std::string_view away) {
    out << join(std::left, std::setw(32), kind, std::right, std::setw(11), kept,
                std::setw(away.empty() ? 0 : 13), away, '\n');
  };
  const auto row = [&](std::string_view kind, const MemoryPlan::Share& share) {
    if (share.kept_bytes + share.offloaded_bytes == 0) return;
    cells(kind, readable_bytes(share.kept_bytes),
          share.offloaded_bytes > 0 ? readable_bytes(share.offloaded_bytes) : "");
  };
  cells("within " + readable_bytes(plan.limit_bytes), "in memory", "offloaded");
  row("  weights that train", plan.weights);
  row("  frozen weights", plan.frozen_weights);
  row("  gradients", plan.gradients);
  row("  optimizer state", plan.optimizer_state);
  row("  activations", plan.activations);
  row("  blocks on their way", {plan.window_bytes});
  row("  the program and its data", {plan.overhead_bytes});
  out << "a step recomputes " << std::lround(100 * plan.recomputation)
      << "% of forward, and writes "
      << (plan.written_bytes() > 0 ? join(readable_bytes(plan.written_bytes()), " to ", plan.tier)
                                   : "nothing");
  if (plan.model_file_bytes > 0) {
    out << "; " << readable_bytes(plan.model_file_bytes)
        << " of frozen weights come from the model's file";
  }
  return out << '\n';
}

}  // namespace retape
