// Gives a recorded backward pass the values that a checkpoint or a budget has dropped.
//
// Such a pass cannot follow a plan, as an ordinary one does: what it records grows the tape, and a
// budget drops more meanwhile. So a value is recomputed when it is asked for. The pass then holds
// all that it has recomputed, like an entry, which lets a budget drop any of it again. Once the
// pass has gone by a value's producer, it lets go, and what a checkpoint had dropped is dropped
// anew.
#pragma once

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "retape/autograd/tape/record.hpp"

namespace retape::detail::higher {

class RestoredValues {
 public:
  RestoredValues() = default;
  RestoredValues(const RestoredValues&) = delete;
  RestoredValues& operator=(const RestoredValues&) = delete;
  ~RestoredValues() {
    for (const auto& [value, dropped_by] : held_) let_go(*value, dropped_by);
  }

  std::shared_ptr<Storage> bytes_of(Value& value) {
    if (value.kept) return value.kept;
    Pins pins{{&value, {nullptr, 1}}};
    for (Entry* entry : absent_producers(value, pins)) recompute(*entry, pins);
    return pins.at(&value).bytes;
  }

  /// Call this after the entry's backward, since nothing earlier on the tape reads its outputs.
  void pass(Entry& entry) {
    if (held_.empty()) return;
    for (Value& output : entry.outputs) {
      if (const auto held = held_.extract(&output)) let_go(output, held.mapped());
    }
  }

 private:
  /// Keeps a value's bytes, whatever a budget drops, until its last use in one recomputation.
  struct Pin {
    std::shared_ptr<Storage> bytes;
    int uses = 0;
  };
  using Pins = std::unordered_map<const Value*, Pin>;

  /// Returns the entries to run, in order, and counts the uses of their inputs.
  static std::vector<Entry*> absent_producers(const Value& value, Pins& pins) {
    std::vector<Entry*> entries{value.producer};
    std::unordered_set<const Entry*> listed{value.producer};
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows while it is read
    for (std::size_t next = 0; next < entries.size(); ++next) {
      for (const Operand& input : entries[next]->inputs) {
        if (!input.value) continue;
        Pin& pin = pins[input.value.get()];
        pin = {input.value->kept, pin.uses + 1};
        if (!pin.bytes && listed.insert(input.value->producer).second)
          entries.push_back(input.value->producer);
      }
    }
    std::ranges::sort(entries, {}, &Entry::sequence);
    return entries;
  }

  void recompute(Entry& entry, Pins& pins) {
    const std::string_view name = entry.operation->name();
    require(entry.recomputable(), name,
            "its result is needed, but is neither kept nor recomputable");
    const TracedOp event = traced(*entry.operation, "recompute", entry.origin);
    std::vector<Operand> inputs = entry.inputs;
    for (Operand& input : inputs) {
      if (!input.value) continue;
      Pin& pin = pins.at(input.value.get());
      input.array.storage = --pin.uses > 0 ? pin.bytes : std::move(pin.bytes);
    }
    std::vector<Array> outputs;
    for (const Value& output : entry.outputs)
      outputs.push_back(allocate_output(name, *output.type, output.shape));
    compute(*entry.operation, inputs, outputs);
    for (int k = 0; k < entry.output_count(); ++k) {
      Value& output = entry.outputs[k];
      if (!output.kept) {
        if (held_.try_emplace(&output, output.dropped_by).second) ++output.holds;
        output.kept = outputs[k].storage;
      }
      if (const auto pin = pins.find(&output); pin != pins.end()) pin->second.bytes = output.kept;
    }
    if (Budget* const budget = current_budget()) budget->on_restore(entry);
  }

  static void let_go(Value& value, const std::shared_ptr<const Segment>& dropped_by) {
    value.release();
    if (!value.kept) return;
    if (dropped_by && !dropped_by->of_budget && value.kept.use_count() == 1) {
      value.drop(dropped_by);
    } else {
      value.dropped_by = nullptr;
    }
  }

  std::unordered_map<Value*, std::shared_ptr<const Segment>> held_;  // with who had dropped each
};

}  // namespace retape::detail::higher
