// Predicts how many bytes each event of a backward pass frees, by counting the references to the
// storage that exists before the pass. `finish` must do the same as `Entry::finish`.
#pragma once

#include <cstddef>
#include <memory>
#include <unordered_map>
#include <vector>

#include "retape/autograd/backward/graph.hpp"

namespace retape::detail::budget {

/// The functions that return a size return the counted bytes that become free.
class SimulatedTape {
 public:
  SimulatedTape(const Graph& graph, const CachingAllocator& device)
      : device_(&device), values_(graph.value_count()) {
    for (const std::shared_ptr<Entry>& entry : graph.entries()) {
      for (const Value& value : entry->outputs) {
        values_[value.slot] = {value.holds, value.claims, value.dropped_by != nullptr};
      }
    }
  }

  /// The backward pass takes a reference of its own to a kept value, and later ends it.
  void add_pass_reference(const Value& value) { ++references(value.kept); }
  std::size_t release_for_pass(const Value& value) { return unreference(value.kept); }

  std::size_t drop(const Value& value) {
    values_[value.slot].dropped = true;
    return unreference(value.kept);
  }

  std::size_t finish(const Entry& entry) {
    for (int k = 0; k < entry.output_count(); ++k) {
      const Counts& counts = values_[entry.outputs[k].slot];
      const int own_holds = entry.saved.has_output(k) ? 1 : 0;
      if (counts.claims > 0 || (counts.dropped && counts.holds > own_holds)) return 0;
    }
    std::size_t freed = 0;
    for (const Operand& input : entry.inputs) {
      freed += unreference(input.array.storage);
      if (input.holds_value) freed += release(*input.value);
      if (input.claims_value) --values_[input.value->slot].claims;
    }
    for (int k = 0; k < entry.output_count(); ++k) {
      if (entry.saved.has_output(k)) freed += release(entry.outputs[k]);
    }
    return freed;
  }

 private:
  struct Counts {
    int holds;
    int claims;
    bool dropped;
  };

  long& references(const std::shared_ptr<Storage>& storage) {
    return references_.try_emplace(storage.get(), storage.use_count()).first->second;
  }

  std::size_t unreference(const std::shared_ptr<Storage>& storage) {
    if (!storage || !storage->counts_against_thread(*device_)) return 0;
    return --references(storage) == 0 ? storage->bytes() : 0;
  }

  std::size_t release(const Value& value) {
    Counts& counts = values_[value.slot];
    return --counts.holds == 0 && !counts.dropped ? unreference(value.kept) : 0;
  }

  const CachingAllocator* device_;
  std::vector<Counts> values_;  // by Value::slot
  std::unordered_map<const Storage*, long> references_;
};

}  // namespace retape::detail::budget
