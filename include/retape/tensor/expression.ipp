#pragma once

#include <utility>
#include <vector>

#include "retape/tensor/expression.hpp"

namespace retape::detail {

RETAPE_INLINE ExpressionState::ExpressionState(const Shape& shape, std::vector<Operand> operands)
    : leaves(std::move(operands)), origin(current_origin()) {
  result.array.layout.shape = shape;
}

RETAPE_INLINE ExpressionState::~ExpressionState() {}

RETAPE_INLINE void ExpressionState::evaluate(std::unique_ptr<const Operation> operation,
                                             const ArrayType& type) {
  // Grad mode was applied to the leaves at construction.
  const ScopedValue recording(grad_enabled, true);
  Origin reader = std::exchange(current_origin(), origin);
  rebind(run_map(std::move(operation), type, result.shape(), leaves));
  if (reader.parameter != origin.parameter) current_origin() = std::move(reader);
}

RETAPE_INLINE void ExpressionState::rebind(Variable value) {
  result = std::move(value);
  leaves.clear();
}

}  // namespace retape::detail
