// Running an op, and putting it on the tape.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "retape/autograd/anomaly.hpp"
#include "retape/autograd/segment.hpp"
#include "retape/autograd/trace.hpp"
#include "retape/core/macros.hpp"

namespace retape::detail {

inline bool will_record(std::span<const Operand> inputs) {
  return grad_enabled && std::ranges::any_of(inputs, &Operand::tracked);
}

inline TracedOp traced(const Operation& operation, std::string_view pass, const Origin& origin) {
  return {operation.name(), operation.is_collective() ? "communication" : pass, origin};
}

/// Forward and replay both come through here, so they run the same machine code.
RETAPE_SINGLE_COPY inline void compute(const Operation& operation, std::span<const Operand> inputs,
                                       std::span<const Array> outputs) {
  const NoGrad no_grad;
  const AllocatingFor allocating(operation.name());
  const ScopedValue quiet(detecting_anomalies, false);  // the op answers for its inner steps
  const std::unique_ptr<Storage> workspace = allocate_workspace(operation, inputs);
  operation.forward(inputs, outputs, workspace ? workspace->data() : nullptr);
}

inline std::shared_ptr<Entry> make_entry(std::unique_ptr<const Operation> operation,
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

/// Holds what backward reads and what replay starts from, and lets go of the other inputs.
inline void save_values(const std::shared_ptr<Entry>& entry, std::span<const Array> outputs) {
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
    if (entry->saved.has_input(i) || (segment != nullptr && segment->pins(*input.value))) {
      input.hold(input.array.storage);
    } else if (segment != nullptr) {
      input.claim();
    } else if (current_budget() != nullptr && !entry->operation->is_collective()) {
      secure_for_replay(*entry, input, input.array.storage);
    }
    input.array.storage.reset();
  }
  entry->review_inputs();
}

/// Fills `outputs`, which the caller allocated, and makes `results` the handles to them.
inline void run(std::unique_ptr<const Operation> operation, std::vector<Operand> inputs,
                std::span<const Array> outputs, std::span<Variable> results) {
  Origin origin = current_origin();
  const std::size_t scratch_bytes = [&] {
    const TracedOp event = traced(*operation, "forward", origin);
    const RiseMeter meter;
    compute(*operation, inputs, outputs);
    return meter.rise();
  }();
  current_origin() = {origin.parameter, false};
  if (detecting_anomalies && std::ranges::any_of(outputs, holds_nan)) {
    report_nan(operation->name(), origin, "forward",
               std::ranges::any_of(inputs, holds_nan, &Operand::array));
  }

  for (std::size_t k = 0; k < outputs.size(); ++k) results[k].array = outputs[k];
  if (!will_record(inputs)) return;

  const auto entry =
      make_entry(std::move(operation), std::move(inputs), outputs, std::move(origin));
  entry->scratch_bytes = scratch_bytes;
  save_values(entry, outputs);
  if (Budget* budget = current_budget()) budget->note(entry);
  for (int k = 0; k < entry->output_count(); ++k) {
    if (!outputs[k].type->floating) continue;
    results[k].edge = {entry, k};
    results[k].value = {entry, &entry->outputs[k]};
  }
}

/// An op that only gives its input's bytes another layout. It has an entry for the gradient's sake,
/// but no value of its own, so it is never replayed.
class ViewOperation : public Operation {
 public:
  bool is_view() const final { return true; }
  void forward(std::span<const Operand> /*inputs*/, std::span<const Array> /*outputs*/,
               void* /*workspace*/) const final {
    fail(name(), "a view has nothing to compute");
  }
};

template <std::derived_from<ViewOperation> View, class... Settings>
Variable view(const Variable& base, const Layout& layout, const Settings&... settings) {
  Variable result{base.array.viewed(layout), {}, {}};
  if (!grad_enabled || !base.tracked()) return result;

  const Variable link{{nullptr, base.array.layout, base.array.type}, base.edge, nullptr};
  result.edge.node =
      make_entry(std::make_unique<View>(settings...), {link}, {&result.array, 1}, current_origin());
  result.value = base.value;
  return result;
}

}  // namespace retape::detail
