#pragma once

#include <cstddef>

#include "retape/nn/average.hpp"

namespace retape::detail {

RETAPE_INLINE NamedValues precise_values(const Members& members) {
  NamedValues values;
  for (const auto& [name, owner] : members.parameters) {
    const ParameterState* state = owner.get();
    values.push_back(
        {name, &state->precise_type(), state->shape, [state] { return state->precise(); }});
  }
  for (const auto& [name, owner] : members.buffers) {
    const BufferState* state = owner.get();
    values.push_back(
        {name, state->precise().type, state->shape(), [state] { return state->precise(); }});
  }
  return values;
}

RETAPE_INLINE void require_alike(const NamedValues& average, const NamedValues& model) {
  require(average.size() == model.size(), "lerp_", "one module has ", average.size(),
          " parameters and buffers, and the other ", model.size());
  for (std::size_t k = 0; k < model.size(); ++k) {
    const NamedValue& mine = average[k];
    const NamedValue& theirs = model[k];
    require(mine.name == theirs.name && mine.shape == theirs.shape &&
                mine.type->widened() == theirs.type->widened(),
            "lerp_", "'", mine.name, "', ", mine.shape, " of ", *mine.type, ", does not match '",
            theirs.name, "', ", theirs.shape, " of ", *theirs.type);
  }
}

RETAPE_INLINE bool equal_without_masters(const Array& a, const Array& b) {
  if (a.type->wide == nullptr || *a.type != *b.type) return false;
  const std::size_t bytes = static_cast<std::size_t>(a.shape().numel()) * a.type->element_bytes;
  return a.type->digest(a.address(), bytes) == b.type->digest(b.address(), bytes);
}

}  // namespace retape::detail
