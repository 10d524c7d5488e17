// Describes entries to the planner as a CostGraph, and maps its ids back to entries and values.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "retape/autograd/planner/cost_graph.hpp"
#include "retape/autograd/tape/entry.hpp"

namespace retape::detail::budget {

inline bool lives_on(const Value& value, const CachingAllocator& device) {
  return &value.type->allocator() == &device;
}

/// Estimates the time to recompute an entry, in arithmetic operations. Writing a byte costs about
/// 8, and calling any op about a microsecond.
inline double recompute_cost(const Entry& entry) {
  double cost = 2e4 + std::max(0.0, entry.operation->cost(entry.inputs));
  for (const Value& output : entry.outputs) cost += 8.0 * static_cast<double>(output.bytes());
  return cost;
}

/// Whether the value could be recomputed, and dropping it would free bytes that the budget counts.
inline bool can_drop(const Value& value, const CachingAllocator& device) {
  return value.kept.use_count() == 1 && value.kept->counts_against_thread(device) &&
         value.producer->recomputable();
}

/// A model is for one device. Values on any other count as 0 bytes.
class TapeModel {
 public:
  explicit TapeModel(const CachingAllocator& device) : device_(&device) {}

  /// Entries must be appended in execution order. The model keeps no entry alive.
  void append(const std::shared_ptr<Entry>& entry, CostGraph& graph) {
    entry->model_index = entries_.size();
    entries_.push_back({entry, entry.get(), static_cast<Id>(graph.values.size())});
    graph.add_op(recompute_cost(*entry), entry->scratch_bytes);
    for (const Operand& input : entry->inputs) {
      if (input.value && contains(*input.value->producer)) graph.add_input(id_of(*input.value));
    }
    for (const Value& output : entry->outputs) {
      graph.add_output(lives_on(output, *device_) ? output.bytes() : 0);
      producers_.push_back(graph.latest_op());
    }
  }

  bool contains(const Entry& entry) const {
    return entry.model_index < entries_.size() && entries_[entry.model_index].address == &entry;
  }

  Id id_of(const Value& value) const {
    const Entry& producer = *value.producer;
    return entries_[producer.model_index].first_value +
           static_cast<Id>(&value - producer.outputs.data());
  }

  /// `entry` and `value` return null once the entry has died.
  Entry* entry(Id op) const { return entries_[op].link.expired() ? nullptr : entries_[op].address; }

  Value* value(Id id) const {
    Entry* producer = entry(producers_[id]);
    return producer != nullptr ? &producer->outputs[id - entries_[producers_[id]].first_value]
                               : nullptr;
  }

 private:
  struct Known {
    std::weak_ptr<Entry> link;  ///< also keeps the address from being used again
    Entry* address;
    Id first_value;
  };

  const CachingAllocator* device_;
  std::vector<Known> entries_;
  std::vector<Id> producers_;
};

}  // namespace retape::detail::budget
