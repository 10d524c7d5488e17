#pragma once

#include <cstddef>

#include "retape/nn/average.hpp"

namespace retape::detail {

RETAPE_INLINE NamedValues precise_values(const Members& members) {
  NamedValues values;
  for (const auto& [name, state] : members.parameters) values.emplace_back(name, &state->precise());
  for (const auto& [name, state] : members.buffers) values.emplace_back(name, &state->precise());
  return values;
}

RETAPE_INLINE void require_alike(const NamedValues& average, const NamedValues& model) {
  require(average.size() == model.size(), "lerp_", "one module has ", average.size(),
          " parameters and buffers, and the other ", model.size());
  for (std::size_t k = 0; k < model.size(); ++k) {
    const auto& [name, mine] = average[k];
    const auto& [other_name, theirs] = model[k];
    require(name == other_name && mine->shape() == theirs->shape() &&
                mine->type->widened() == theirs->type->widened(),
            "lerp_", "'", name, "', ", mine->shape(), " of ", *mine->type, ", does not match '",
            other_name, "', ", theirs->shape(), " of ", *theirs->type);
  }
}

RETAPE_INLINE bool equal_without_masters(const Array& a, const Array& b) {
  if (a.type->wide == nullptr || *a.type != *b.type) return false;
  const std::size_t bytes = static_cast<std::size_t>(a.shape().numel()) * a.type->element_bytes;
  return a.type->digest(a.address(), bytes) == b.type->digest(b.address(), bytes);
}

}  // namespace retape::detail
