// Inserts the start of each bucket's collective, and the wait for it, into the steps of a backward
// pass.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "retape/dist/reducer/bucket_traffic.hpp"

namespace retape::detail {

/// A launch comes as soon as this rank has completed the bucket's gradients, all collectives of the
/// pass, and the earlier buckets. So all ranks start the same traffic in the same order, whatever
/// their graphs. A wait comes at the end, or before the launch that would put more than
/// `most_in_flight` bytes in flight.
inline std::vector<Step> with_buckets(std::span<const Step> steps,
                                      std::span<const Completion> completions,
                                      std::span<const Bucket> buckets, std::size_t parameters,
                                      BucketTraffic& traffic, std::size_t most_in_flight) {
  std::vector<std::size_t> complete_after(parameters);
  std::size_t earliest = 0;
  for (const Completion& completion : completions) {
    (completion.subject == Completion::collective ? earliest : complete_after[completion.subject]) =
        completion.steps_done;
  }

  std::vector<Step> merged;
  merged.reserve(steps.size() + 2 * buckets.size());
  std::size_t taken = 0;
  std::size_t launched = 0;
  std::size_t awaited = 0;
  std::size_t in_flight = 0;
  for (const Bucket& bucket : buckets) {
    if (!traffic.add(bucket)) continue;
    for (const std::size_t k : bucket.members) earliest = std::max(earliest, complete_after[k]);
    while (taken < earliest) merged.push_back(steps[taken++]);
    for (in_flight += traffic.bytes(launched); awaited < launched && in_flight > most_in_flight;) {
      in_flight -= traffic.bytes(awaited);
      merged.push_back(traffic.wait_step(awaited++));
    }
    merged.push_back(traffic.launch_step(launched++));
  }
  while (taken < steps.size()) merged.push_back(steps[taken++]);
  while (awaited < launched) merged.push_back(traffic.wait_step(awaited++));
  return merged;
}

}  // namespace retape::detail
