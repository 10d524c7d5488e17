#pragma once

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <vector>

#include "retape/autograd/schedule.hpp"
#include "retape/autograd/segment.hpp"

namespace retape::detail {

/// Orders the steps of a sweep over checkpointed segments. When backward first misses a value, one
/// pass restores all that the sweep needs of what that segment dropped. So an entry is replayed at
/// most once per segment around it, and only if something needs its result.
class ReplayPlanner {
 public:
  explicit ReplayPlanner(const Graph& graph)
      : graph_(&graph), restored_(graph.value_count()), queued_(graph.entries().size()) {}

  std::vector<Step> steps() && {
    find_missing_values();
    for (const std::shared_ptr<Entry>& entry : graph_->entries() | std::views::reverse) {
      if (!graph_->runs_backward(*entry)) continue;
      graph_->for_each_read(*entry, [&](const Value& value) {
        if (!available(value)) restore(value.dropped_by.get());
      });
      steps_.push_back({Step::Kind::backward, entry.get()});
    }
    return std::move(steps_);
  }

 private:
  bool available(const Value& value) const { return value.kept || restored_[value.slot]; }

  void find_missing_values() {
    std::vector<bool> needed(graph_->value_count());
    const auto need = [&](const Value& value) { needed[value.slot] = true; };
    for (const std::shared_ptr<Entry>& entry : graph_->entries() | std::views::reverse) {
      graph_->for_each_read(*entry, need);
      for (const Value& output : entry->outputs) {
        if (!needed[output.slot] || output.kept) continue;
        if (output.dropped_by) missing_[output.dropped_by.get()].push_back(&output);
        for (const Operand& input : entry->inputs) {
          if (input.value) need(*input.value);
        }
      }
    }
  }

  /// Outermost first, since an inner segment's replay starts from what the outer ones dropped.
  void restore(const Segment* innermost) {
    std::vector<const Segment*> nest;
    for (const Segment* next = innermost; next != nullptr; next = next->enclosing.get()) {
      nest.push_back(next);
    }
    for (const Segment* segment : nest | std::views::reverse) {
      if (auto values = missing_.extract(segment)) recompute(values.mapped());
    }
  }

  void recompute(const std::vector<const Value*>& values) {
    std::vector<Entry*> batch;
    const auto produce = [&](const Value& value) {
      if (available(value) || queued_[value.producer->slot]) return;
      queued_[value.producer->slot] = true;
      batch.push_back(value.producer);
    };
    for (const Value* value : values) produce(*value);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows while it is read
    for (std::size_t next = 0; next < batch.size(); ++next) {
      for (const Operand& input : batch[next]->inputs) {
        if (input.value) produce(*input.value);
      }
    }

    std::ranges::sort(batch, {}, &Entry::slot);
    for (Entry* entry : batch) {
      queued_[entry->slot] = false;
      steps_.push_back({Step::Kind::recompute, entry});
    }
    for (const Value* value : values) restored_[value->slot] = true;
  }

  const Graph* graph_;
  std::unordered_map<const Segment*, std::vector<const Value*>> missing_;
  std::vector<bool> restored_;
  std::vector<bool> queued_;
  std::vector<Step> steps_;
};

}  // namespace retape::detail
