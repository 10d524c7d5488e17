#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <unordered_set>
#include <vector>

#include "retape/autograd/backward/graph.hpp"
#include "retape/autograd/backward/step.hpp"
#include "retape/autograd/tape/segment.hpp"

namespace retape::detail {

/// Orders the steps of a sweep over checkpointed segments. When backward first misses a value, one
/// pass restores all that the sweep needs of what that segment dropped. So an entry is replayed at
/// most once per segment around it, only if something needs its result, and before its backward.
class CheckpointPlanner {
 public:
  explicit CheckpointPlanner(const Graph& graph)
      : graph_(&graph), queued_(graph.entries().size()) {}

  std::vector<Step> steps() && {
    for (const std::shared_ptr<Entry>& entry : graph_->entries()) {
      graph_->for_each_read(*entry, [&](const Value& value) {
        if (!value.kept) recomputations_[value.dropped_by.get()].push_back(value.producer);
      });
    }
    for (auto& [segment, recomputation] : recomputations_)
      recomputation = with_prerequisites(recomputation, *segment);

    for (const std::shared_ptr<Entry>& entry : graph_->entries() | std::views::reverse) {
      if (!graph_->runs_backward(*entry)) continue;
      graph_->for_each_read(*entry, [&](const Value& value) { restore(value.dropped_by.get()); });
      steps_.push_back({Step::Kind::backward, entry.get()});
    }
    return std::move(steps_);
  }

 private:
  struct DeepestFirst {
    bool operator()(const Segment* a, const Segment* b) const {
      return a->depth != b->depth ? a->depth > b->depth : std::less()(a, b);
    }
  };

  /// All that one segment's pass runs, in order. What an enclosing segment dropped is left to that
  /// segment's pass, which is planned after this one and runs before it.
  std::vector<Entry*> with_prerequisites(const std::vector<Entry*>& producers,
                                         const Segment& segment) {
    std::vector<Entry*> pass;
    const auto queue = [&](Entry* entry) {
      if (queued_[entry->slot]) return;
      queued_[entry->slot] = true;
      pass.push_back(entry);
    };
    for (Entry* producer : producers) queue(producer);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows while it is read
    for (std::size_t next = 0; next < pass.size(); ++next) {
      for (const Operand& input : pass[next]->inputs) {
        if (!input.value || input.value->kept) continue;
        if (const Segment* owner = input.value->dropped_by.get(); segment.lies_in(owner)) {
          recomputations_[owner].push_back(input.value->producer);
        } else {
          queue(input.value->producer);
        }
      }
    }
    for (const Entry* entry : pass) queued_[entry->slot] = false;
    std::ranges::sort(pass, {}, &Entry::slot);
    return pass;
  }

  /// Outermost first, since an inner segment's replay starts from what the outer ones dropped.
  // NOLINTNEXTLINE(misc-no-recursion): as deep as the calls to `checkpoint` were
  void restore(const Segment* segment) {
    if (segment == nullptr || !restored_.insert(segment).second) return;
    restore(segment->enclosing.get());
    if (const auto recomputation = recomputations_.extract(segment)) {
      for (Entry* entry : recomputation.mapped()) steps_.push_back({Step::Kind::recompute, entry});
    }
  }

  const Graph* graph_;
  std::map<const Segment*, std::vector<Entry*>, DeepestFirst>
      recomputations_;  // that have not run yet
  std::unordered_set<const Segment*> restored_;
  std::vector<bool> queued_;
  std::vector<Step> steps_;
};

}  // namespace retape::detail
