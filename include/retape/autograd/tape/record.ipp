#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "retape/autograd/tape/record.hpp"
#include "retape/core/pager.hpp"

namespace retape::detail {

RETAPE_INLINE bool will_record(std::span<const Operand> inputs) {
  return grad_enabled && std::ranges::any_of(inputs, &Operand::tracked);
}

RETAPE_INLINE TracedOp traced(const Operation& operation, std::string_view pass,
                              const Origin& origin) {
  return {operation.name(), operation.is_collective() ? "communication" : pass, origin};
}

RETAPE_SINGLE_COPY RETAPE_INLINE void compute(const Operation& operation,
                                              std::span<const Operand> inputs,
                                              std::span<const Array> outputs) {
  const NoGrad no_grad;
  const AllocatingFor allocating(operation.name());
  const UsingBlocks using_blocks(Writes::no_inputs);
  const ScopedValue quiet(detecting_anomalies, false);  // only the op's own result is checked
  const std::unique_ptr<Storage> workspace = allocate_workspace(operation, inputs);
  operation.forward(inputs, outputs, workspace ? workspace->data() : nullptr);
}

RETAPE_INLINE std::shared_ptr<Entry> make_entry(std::unique_ptr<const Operation> operation,
                                                std::vector<Operand> inputs,
                                                std::span<const Array> outputs, Origin origin) {
  auto entry = std::make_shared<Entry>(std::move(operation), std::move(inputs));
  entry->origin = std::move(origin);
  entry->outputs.resize(outputs.size());
  for (int k = 0; k < entry->output_count(); ++k) {
    Value& value = entry->outputs[k];
    value.producer = entry.get();
    value.shape = outputs[k].shape();
    value.type = outputs[k].type;
  }
  return entry;
}

/// Holds the values that backward reads or that a recomputation starts from, and claims the other
/// inputs if the entry may be recomputed. value.hpp defines these words.
RETAPE_INLINE void save_values(const std::shared_ptr<Entry>& entry,
                               std::span<const Array> outputs) {
  Wanted wanted;
  for (int i = 0; i < entry->input_count(); ++i) {
    if (entry->inputs[i].tracked()) wanted.bits |= position_bit(i);
  }
  entry->saved = entry->operation->reads(wanted);
  for (int k = 0; k < entry->output_count(); ++k) {
    if (entry->saved.has_output(k)) entry->outputs[k].hold(outputs[k].storage);
  }

  OpenSegment* segment = entry->operation->is_collective() ? nullptr : OpenSegment::innermost();
  if (segment != nullptr) segment->add(entry, outputs);
  for (int i = 0; i < entry->input_count(); ++i) {
    Operand& input = entry->inputs[i];
    if (!input.value) continue;
    if (entry->saved.has_input(i) || (segment != nullptr && segment->holds_input(*input.value))) {
      input.hold(input.array.storage);
    } else if (segment != nullptr) {
      input.claim();
    } else if (current_budget() != nullptr && !entry->operation->is_collective()) {
      hold_or_claim(*entry, input, input.array.storage);
    }
    // From here on, the entry reaches these bytes only through the Value, so they can be dropped.
    input.array.storage.reset();
  }
  entry->update_recomputable();
}

RETAPE_INLINE void run(std::unique_ptr<const Operation> operation, std::vector<Operand> inputs,
                       std::span<const Array> outputs, std::span<Variable> results) {
  Origin origin = current_origin();
  const std::size_t scratch_bytes = [&] {
    const TracedOp event = traced(*operation, "forward", origin);
    const RiseMeter meter;
    compute(*operation, inputs, outputs);
    return meter.rise();
  }();
  if (Pager::active != nullptr && block_use.depth == 0) Pager::active->after_forward_op();
  current_origin() = {origin.parameter, false};
  if (detecting_anomalies && std::ranges::any_of(outputs, has_nan)) {
    report_nan(operation->name(), origin, "forward",
               std::ranges::any_of(inputs, has_nan, &Operand::array));
  }

  for (std::size_t k = 0; k < outputs.size(); ++k) results[k].array = outputs[k];
  if (!will_record(inputs)) return;
  begin_training();

  const auto entry =
      make_entry(std::move(operation), std::move(inputs), outputs, std::move(origin));
  entry->scratch_bytes = scratch_bytes;
  save_values(entry, outputs);
  if (Budget* budget = current_budget()) budget->on_record(entry);
  for (int k = 0; k < entry->output_count(); ++k) {
    if (!outputs[k].type->floating) continue;
    results[k].edge = {entry, k};
    results[k].value = {entry, &entry->outputs[k]};
  }
}

RETAPE_INLINE void record_view(std::unique_ptr<const Operation> operation, const Variable& base,
                               Variable& result) {
  const Variable link{{nullptr, base.array.layout, base.array.type}, base.edge, nullptr};
  result.edge.node = make_entry(std::move(operation), {link}, {&result.array, 1}, current_origin());
  result.value = base.value;
}

}  // namespace retape::detail
