#pragma once

#include <utility>

#include "retape/tensor/elementwise.hpp"

namespace retape::detail {

RETAPE_INLINE void Fusion::move_leaves(ExpressionState& from, std::vector<Operand>& to) {
  require(!from.leaves.empty(), "Tensor", "it is undefined: default-constructed or moved from");
  for (Operand& leaf : std::exchange(from.leaves, {})) to.push_back(std::move(leaf));
}

RETAPE_INLINE void Fusion::detach(std::vector<Operand>& leaves) {
  for (Operand& leaf : leaves) leaf = Variable{std::move(leaf.array), {}, {}};
}

}  // namespace retape::detail
