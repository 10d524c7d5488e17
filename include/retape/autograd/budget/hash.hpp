// Hashes by which a budget recognises an op, or a whole forward pass, in a later training step.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "retape/autograd/tape/entry.hpp"

namespace retape::detail::budget {

inline std::uint64_t hash_combine(std::uint64_t hash, std::uint64_t number) {
  hash = (hash ^ number) * 0x9E3779B97F4A7C15U;
  return (hash ^ hash >> 29U) + 1;
}

/// The hash is equal for ops of one name whose inputs have the same shapes and element sizes, and
/// need the same gradients.
inline std::uint64_t hash_of(const Entry& entry) {
  std::uint64_t hash = std::hash<std::string_view>()(entry.operation->name());
  for (const Operand& input : entry.inputs) {
    hash = hash_combine(hash, input.array.type != nullptr ? input.array.type->element_bytes : 0);
    hash = hash_combine(hash, input.tracked() ? 1 : 0);
    for (const Index size : input.shape())
      hash = hash_combine(hash, static_cast<std::uint64_t>(size));
  }
  return hash;
}

}  // namespace retape::detail::budget
