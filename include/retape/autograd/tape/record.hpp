// Running an op, and putting it on the tape.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "retape/autograd/diagnostics/anomaly.hpp"
#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/autograd/tape/segment.hpp"
#include "retape/core/macros.hpp"

namespace retape::detail {

bool will_record(std::span<const Operand> inputs);

TracedOp traced(const Operation& operation, std::string_view pass, const Origin& origin);

/// Forward and replay both come through here, so they run the same machine code.
void compute(const Operation& operation, std::span<const Operand> inputs,
             std::span<const Array> outputs);

/// Fills `outputs`, which the caller allocated, and makes `results` the handles to them.
void run(std::unique_ptr<const Operation> operation, std::vector<Operand> inputs,
         std::span<const Array> outputs, std::span<Variable> results);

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
