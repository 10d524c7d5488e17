#pragma once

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
  const std::span<const Schedule::Step> steps = schedule.steps;
  detail::print_schedule_row(out, "step", "action", "what");
  for (std::size_t first = 0, end = 1; first < steps.size(); first = end++) {
    const Schedule::Step& step = steps[first];
    if (step.action != Action::communicate) {
      while (end < steps.size() && steps[end].action == step.action) ++end;
    }
    const std::string range =
        end - first > 1 ? detail::join(first, '-', end - 1) : std::to_string(first);
    const std::string_view action = step.action == Action::compute     ? "compute"
                                    : step.action == Action::recompute ? "recompute"
                                                                       : "communicate";
    if (!step.bucket) {
      detail::print_schedule_row(out, range, action,
                                 detail::describe_ops(steps.subspan(first, end - first)));
      continue;
    }
    const Schedule::Bucket& bucket = schedule.buckets.at(*step.bucket);
    detail::print_schedule_row(
        out, range, action,
        detail::join("bucket ", *step.bucket, ": all-reduce of ",
                     detail::readable_bytes(bucket.bytes), ", ",
                     detail::counted(bucket.parameters.size(), "parameter")));
    for (const std::string& name : bucket.parameters) {
      detail::print_schedule_row(out, "", "", "  " + name);
    }
  }
  return out;
}

}  // namespace retape
