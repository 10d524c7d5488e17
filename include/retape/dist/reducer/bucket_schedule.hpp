// Inserts each bucket's all-reduce into the steps of a backward pass.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "retape/autograd/diagnostics/schedule.hpp"
#include "retape/dist/reducer/buckets.hpp"

namespace retape::detail {

/// Returns `steps` with a launch for each bucket that has a `used` member. A launch comes as soon
/// as this rank has completed the bucket's gradients, all collectives of the pass, and the earlier
/// buckets. So all ranks start the same traffic in the same order, whatever their graphs.
inline std::vector<Step> with_launches(std::span<const Step> steps,
                                       std::span<const Completion> completions,
                                       std::span<const Bucket> buckets,
                                       const std::vector<bool>& used) {
  std::vector<std::size_t> complete_after(used.size());
  std::size_t earliest = 0;
  for (const Completion& completion : completions) {
    (completion.subject == Completion::collective ? earliest : complete_after[completion.subject]) =
        completion.steps_done;
  }

  std::vector<Step> merged;
  merged.reserve(steps.size() + buckets.size());
  std::size_t taken = 0;
  for (std::size_t b = 0; b < buckets.size(); ++b) {
    if (std::ranges::none_of(buckets[b].members, [&](std::size_t k) { return used[k]; })) continue;
    for (const std::size_t k : buckets[b].members) earliest = std::max(earliest, complete_after[k]);
    while (taken < earliest) merged.push_back(steps[taken++]);
    merged.push_back({Step::Kind::bucket, nullptr, b});
  }
  while (taken < steps.size()) merged.push_back(steps[taken++]);
  return merged;
}

/// Appends the steps to `schedule`, in a form that outlives their tape.
inline Schedule describe(std::span<const Step> steps, std::span<const Bucket> buckets,
                         const Replicas& replicas, Schedule schedule) {
  using Action = Schedule::Action;
  schedule.steps.reserve(schedule.steps.size() + steps.size());
  for (const Step& step : steps) {
    if (step.kind != Step::Kind::bucket) {
      const Operation& operation = *step.entry->operation;
      const Action action = operation.is_collective()            ? Action::communicate
                            : step.kind == Step::Kind::recompute ? Action::recompute
                                                                 : Action::compute;
      schedule.steps.push_back(
          {action, std::string(operation.name()), step.entry->origin.module()});
      continue;
    }
    const Bucket& bucket = buckets[step.bucket];
    Schedule::Bucket row{
        .parameters = {}, .bytes = bucket.flat.storage->bytes(), .launch = schedule.steps.size()};
    for (const std::size_t k : bucket.members) row.parameters.push_back(replicas.name(k));
    schedule.steps.push_back({Action::communicate, "all_reduce", {}, schedule.buckets.size()});
    schedule.buckets.push_back(std::move(row));
  }
  return schedule;
}

}  // namespace retape::detail
