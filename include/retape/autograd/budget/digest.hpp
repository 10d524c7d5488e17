#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "retape/autograd/entry.hpp"

namespace retape::detail::budget {

inline std::uint64_t mixed(std::uint64_t digest, std::uint64_t number) {
  digest = (digest ^ number) * 0x9E3779B97F4A7C15U;
  return (digest ^ digest >> 29U) + 1;
}

/// Equal for ops of one name, on inputs of the same shapes and types that need the same gradients.
inline std::uint64_t digest_of(const Entry& entry) {
  std::uint64_t digest = std::hash<std::string_view>()(entry.operation->name());
  for (const Operand& input : entry.inputs) {
    digest = mixed(digest, input.array.type != nullptr ? input.array.type->element_bytes : 0);
    digest = mixed(digest, input.tracked() ? 1 : 0);
    for (const Index size : input.shape()) digest = mixed(digest, static_cast<std::uint64_t>(size));
  }
  return digest;
}

}  // namespace retape::detail::budget
