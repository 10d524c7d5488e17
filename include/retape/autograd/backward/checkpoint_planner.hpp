// The backward half of `checkpoint`: lists the steps of a pass, with recomputations where they are
// needed.
//
// Each entry's backward comes in reverse order of recording. Just before the first one that reads a
// value which a segment dropped, the segment is "restored": every value that it dropped and that
// the pass needs is recomputed, in forward's order. So an entry is recomputed at most once for each
// segment around it, only if something needs its result, and before its own backward.
//
// A recorded backward pass reads forward's values too. It is a phase of its own, and each phase is
// planned alone, or every segment would stay restored from the first phase to the last.
//
// The values that a budget dropped count as one more segment here. The budget then replaces the
// steps with those of its own planner, which is in planner/.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <span>
#include <unordered_set>
#include <vector>

#include "retape/autograd/backward/graph.hpp"
#include "retape/autograd/backward/step.hpp"
#include "retape/autograd/tape/segment.hpp"

namespace retape::detail {

class CheckpointPlanner {
 public:
  explicit CheckpointPlanner(const Graph& graph)
      : graph_(&graph), queued_(graph.entries().size()) {}

  std::vector<Step> steps() && {
    for (Entries rest = graph_->entries(); !rest.empty();) {
      std::size_t first = rest.size() - 1;
      while (first > 0 && rest[first - 1]->phase == rest.back()->phase) --first;
      plan(rest.subspan(first));
      rest = rest.first(first);
    }
    return std::move(steps_);
  }

 private:
  using Entries = std::span<const std::shared_ptr<Entry>>;

  void plan(Entries phase) {
    for (const std::shared_ptr<Entry>& entry : phase) {
      graph_->for_each_read(*entry, [&](const Value& value) {
        if (!value.kept) recomputations_[value.dropped_by.get()].push_back(value.producer);
      });
    }
    for (auto& [segment, entries] : recomputations_)
      entries = with_prerequisites(entries, *segment);

    for (const std::shared_ptr<Entry>& entry : phase | std::views::reverse) {
      if (!graph_->runs_backward(*entry)) continue;
      graph_->for_each_read(*entry, [&](const Value& value) { restore(value.dropped_by.get()); });
      steps_.push_back({Step::Kind::backward, entry.get()});
    }
    restored_.clear();
  }

  struct DeepestFirst {
    bool operator()(const Segment* a, const Segment* b) const {
      return a->depth != b->depth ? a->depth > b->depth : std::less()(a, b);
    }
  };

  /// Returns `producers` and, transitively, the producers of their inputs that are not kept, in
  /// execution order. The producer of a value that an enclosing segment dropped is added to that
  /// segment's list instead, which is planned after this one and runs before it.
  std::vector<Entry*> with_prerequisites(const std::vector<Entry*>& producers,
                                         const Segment& segment) {
    std::vector<Entry*> needed;
    const auto queue = [&](Entry* entry) {
      if (queued_[entry->slot]) return;
      queued_[entry->slot] = true;
      needed.push_back(entry);
    };
    for (Entry* producer : producers) queue(producer);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows while it is read
    for (std::size_t next = 0; next < needed.size(); ++next) {
      for (const Operand& input : needed[next]->inputs) {
        if (!input.value || input.value->kept) continue;
        if (const Segment* owner = input.value->dropped_by.get(); segment.lies_in(owner)) {
          recomputations_[owner].push_back(input.value->producer);
        } else {
          queue(input.value->producer);
        }
      }
    }
    for (const Entry* entry : needed) queued_[entry->slot] = false;
    std::ranges::sort(needed, {}, &Entry::slot);
    return needed;
  }

  /// Appends the segment's recomputations, unless that was done before. Outer segments come first,
  /// since an inner one starts from what they dropped.
  // NOLINTNEXTLINE(misc-no-recursion): as deep as the calls to `checkpoint` were
  void restore(const Segment* segment) {
    if (segment == nullptr || !restored_.insert(segment).second) return;
    restore(segment->enclosing.get());
    if (const auto entries = recomputations_.extract(segment)) {
      for (Entry* entry : entries.mapped()) steps_.push_back({Step::Kind::recompute, entry});
    }
  }

  const Graph* graph_;
  std::map<const Segment*, std::vector<Entry*>, DeepestFirst>
      recomputations_;  // by segment; not yet in steps_
  std::unordered_set<const Segment*> restored_;
  std::vector<bool> queued_;
  std::vector<Step> steps_;
};

}  // namespace retape::detail
