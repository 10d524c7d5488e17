// Runs an op's forward, and records it on the tape if an input needs a gradient.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "retape/autograd/diagnostics/anomaly.hpp"
#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/autograd/tape/segment.hpp"
#include "retape/core/macros.hpp"

namespace retape::detail {

/// Work that loading has put off and that must be done before training starts, or null.
inline std::atomic<void (*)()> before_training = nullptr;

/// Each recorded op and each optimizer's step calls this.
inline void begin_training() {
  if (void (*const work)() = before_training.load(std::memory_order_acquire)) work();
}

bool will_record(std::span<const Operand> inputs);

TracedOp traced(const Operation& operation, std::string_view pass, const Origin& origin);

/// Runs the op. Forward and recomputation both call this, so they run the same machine code.
void compute(const Operation& operation, std::span<const Operand> inputs,
             std::span<const Array> outputs);

/// An entry that saves nothing. The outputs give only their types and shapes.
std::shared_ptr<Entry> make_entry(std::unique_ptr<const Operation> operation,
                                  std::vector<Operand> inputs, std::span<const Array> outputs,
                                  Origin origin);

/// Computes `outputs`, which the caller allocated, records the op, and makes `results` the handles
/// to them.
void run(std::unique_ptr<const Operation> operation, std::vector<Operand> inputs,
         std::span<const Array> outputs, std::span<Variable> results);

/// An op that only gives its input's bytes another layout. It has an entry for its gradient, but
/// the result shares its base's Value, so a view is never recomputed.
class ViewOperation : public Operation {
 public:
  bool is_view() const final { return true; }
  void forward(std::span<const Operand> /*inputs*/, std::span<const Array> /*outputs*/,
               void* /*workspace*/) const final {
    fail(name(), "a view has nothing to compute");
  }
};

/// Makes `result`, which views the bytes of `base`, the output of a new entry for `operation`.
void record_view(std::unique_ptr<const Operation> operation, const Variable& base,
                 Variable& result);

template <std::derived_from<ViewOperation> View, class... Settings>
Variable view(const Variable& base, const Layout& layout, const Settings&... settings) {
  Variable result{base.array.viewed(layout), {}, {}};
  if (grad_enabled && base.tracked())
    record_view(std::make_unique<View>(settings...), base, result);
  return result;
}

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/record.ipp"
#endif
