// Inserts the prefetching and offloading of blocks into the steps of a backward pass. A step that
// uses a block waits for its prefetch, and an offload is waited for when its memory is needed.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "retape/autograd/backward/step.hpp"
#include "retape/core/pager.hpp"

namespace retape::detail {

/// The uses of one block that lie so close together that it stays in memory between them.
struct Visit {
  Block block;
  std::size_t first;  ///< positions among the steps
  std::size_t last;
  std::size_t streamed_before;  ///< the bytes of all earlier visits
  std::size_t streamed_by_last;
};

inline std::vector<Visit> visits_of(const Graph& graph, std::span<const Step> steps, Pager& pager) {
  std::vector<Visit> visits;
  std::unordered_map<const void*, std::size_t> latest;
  std::size_t streamed = 0;
  for (std::size_t position = 0; position < steps.size(); ++position) {
    for (const Block& block : steps[position].blocks(graph)) {
      const std::shared_ptr<Storage> storage = block.find();
      if (storage ? !pager.streams(*storage) : block.bytes < Pager::least_bytes) continue;
      const auto [found, is_first] = latest.try_emplace(block.identity(), visits.size());
      if (is_first || streamed - visits[found->second].streamed_by_last > pager.lookahead()) {
        found->second = visits.size();
        visits.push_back({block, position, position, streamed, 0});
        streamed += block.bytes;
      }
      visits[found->second].last = position;
      visits[found->second].streamed_by_last = streamed;
    }
  }
  return visits;
}

/// A schedule leaves out a transfer that had nothing to move.
inline Step transfer_step(Schedule::Action action, const Visit& visit, const Step& user,
                          Pager& pager) {
  const auto moved = std::make_shared<bool>();
  const auto run = [&pager, action, block = visit.block, moved] {
    const std::shared_ptr<Storage> storage = block.find();
    if (!storage) return;
    *moved =
        action == Schedule::Action::prefetch ? pager.prefetch(*storage) : pager.offload(*storage);
  };
  const auto describe = [action, moved, bytes = visit.block.bytes,
                         entry = user.entry](Schedule& schedule) {
    if (!*moved) return;
    schedule.steps.push_back({.action = action,
                              .op = action == Schedule::Action::prefetch ? "prefetch" : "offload",
                              .module = entry != nullptr ? entry->origin.module() : "",
                              .bytes = bytes});
  };
  return Step::beside({{}, run, describe});
}

/// A prefetch starts once at most the pager's lookahead lies between it and the current step.
inline std::vector<Step> with_transfers(const Graph& graph, std::span<const Step> steps,
                                        Pager& pager) {
  const std::vector<Visit> visits = visits_of(graph, steps, pager);
  std::vector<std::vector<const Visit*>> ending(steps.size());
  for (const Visit& visit : visits) ending[visit.last].push_back(&visit);

  std::vector<Step> merged;
  std::size_t fetched = 0;
  std::size_t upcoming = 0;  // the first visit that begins after the current step
  for (std::size_t position = 0; position < steps.size(); ++position) {
    while (upcoming < visits.size() && visits[upcoming].first <= position) ++upcoming;
    for (; fetched < visits.size() &&
           (fetched < upcoming ||
            visits[fetched].streamed_before - visits[upcoming].streamed_before < pager.lookahead());
         ++fetched) {
      const Visit& visit = visits[fetched];
      merged.push_back(transfer_step(Schedule::Action::prefetch, visit, steps[visit.first], pager));
    }
    merged.push_back(steps[position]);
    for (const Visit* visit : ending[position]) {
      merged.push_back(transfer_step(Schedule::Action::offload, *visit, steps[position], pager));
    }
  }
  return merged;
}

}  // namespace retape::detail
