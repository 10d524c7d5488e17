#pragma once

#include <array>
#include <cstddef>
#include <iomanip>
#include <span>
#include <string>

#include "retape/autograd/diagnostics/schedule.hpp"

namespace retape::detail {

RETAPE_INLINE std::string counted(std::size_t count, std::string_view noun) {
  return join(count, ' ', noun, count == 1 ? "" : "s");
}

RETAPE_INLINE std::string describe_ops(std::span<const Schedule::Step> run) {
  const auto describe = [](const Schedule::Step& step) {
    return step.module.empty() ? step.op : join(step.op, " (", step.module, ")");
  };
  if (run.front().action == Schedule::Action::wait) {
    return run.size() == 1 ? join("bucket ", *run.front().bucket)
                           : join("buckets ", *run.front().bucket, " to ", *run.back().bucket);
  }
  if (run.front().bytes > 0) {
    std::size_t bytes = 0;
    for (const Schedule::Step& step : run) bytes += step.bytes;
    return join(readable_bytes(bytes), " in ", counted(run.size(), "block"),
                run.front().module.empty() ? "" : ", of " + run.front().module);
  }
  if (run.size() == 1) return describe(run.front());
  return join(run.size(), " ops, from ", describe(run.front()), " to ", describe(run.back()));
}

RETAPE_INLINE void print_schedule_row(std::ostream& out, const std::string& steps,
                                      std::string_view action, const std::string& what) {
  out << join(std::left, std::setw(11), steps, ' ', std::setw(12), action, ' ', what, '\n');
}

}  // namespace retape::detail

namespace retape {

RETAPE_INLINE std::ostream& operator<<(std::ostream& out, const Schedule& schedule) {
  using Action = Schedule::Action;
  constexpr std::array actions{"compute", "recompute", "communicate",
                               "wait",    "prefetch",  "offload"};
  const std::span<const Schedule::Step> steps = schedule.steps;
  detail::print_schedule_row(out, "step", "action", "what");
  for (std::size_t first = 0, end = 1; first < steps.size(); first = end++) {
    const Schedule::Step& step = steps[first];
    if (step.action != Action::communicate) {
      while (end < steps.size() && steps[end].action == step.action) ++end;
    }
    const std::string range =
        end - first > 1 ? detail::join(first, '-', end - 1) : std::to_string(first);
    const std::string_view action = actions[static_cast<std::size_t>(step.action)];
    if (!step.bucket || step.action == Action::wait) {
      detail::print_schedule_row(out, range, action,
                                 detail::describe_ops(steps.subspan(first, end - first)));
      continue;
    }
    const Schedule::Bucket& bucket = schedule.buckets.at(*step.bucket);
    detail::print_schedule_row(
        out, range, action,
        detail::join("bucket ", *step.bucket,
                     step.op == "all_reduce" ? ": all-reduce of " : ": reduce-scatter of ",
                     detail::readable_bytes(bucket.bytes), ", ",
                     detail::counted(bucket.parameters.size(), "parameter")));
    for (const std::string& name : bucket.parameters) {
      detail::print_schedule_row(out, "", "", "  " + name);
    }
  }
  return out;
}

}  // namespace retape
