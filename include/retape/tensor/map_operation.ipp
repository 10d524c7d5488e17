#pragma once

#include "retape/tensor/map_operation.hpp"

namespace retape::detail {

RETAPE_INLINE Variable run_map(std::unique_ptr<const Operation> operation, const ArrayType& type,
                               const Shape& shape, std::vector<Operand> leaves) {
  const Array output = allocate_output(operation->name(), type, shape);
  Variable result;
  run(std::move(operation), std::move(leaves), {&output, 1}, {&result, 1});
  return result;
}

}  // namespace retape::detail
