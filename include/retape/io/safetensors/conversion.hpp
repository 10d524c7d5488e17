// Converts a file's elements to another floating type, on the host.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "retape/core/array.hpp"
#include "retape/core/dtype.hpp"
#include "retape/io/safetensors/header.hpp"

namespace retape::detail {

/// Calls `function` with a number of that element type, and says whether it is a floating one.
bool with_floating(std::string_view element, const auto& function) {
  const auto attempt = [&]<class T>(T number) {
    return element == element_name<T>() && (function(number), true);
  };
  return attempt(0.0) || attempt(0.0F) || attempt(bf16{}) || attempt(fp16{});
}

/// The bytes may be unaligned. The loop's constant length lets compilers vectorise it.
template <Floating From, Floating To>
void convert_elements(std::span<const std::byte> from, std::byte* to) {
  constexpr std::size_t block = 256;
  std::array<From, block> in{};
  std::array<To, block> out{};
  const std::size_t count = from.size() / sizeof(From);
  for (std::size_t start = 0; start < count; start += block) {
    const std::size_t size = std::min(block, count - start);
    std::memcpy(static_cast<void*>(in.data()), &from[start * sizeof(From)], size * sizeof(From));
    for (std::size_t i = 0; i < block; ++i) out[i] = convert<To>(in[i]);
    std::memcpy(to + start * sizeof(To), out.data(), size * sizeof(To));
  }
}

inline std::vector<std::byte> converted(std::span<const std::byte> bytes, const StoredType& from,
                                        const ArrayType& to) {
  std::vector<std::byte> result(bytes.size() / from.bytes * to.element_bytes);
  with_floating(from.element, [&]<class From>(From /*number*/) {
    with_floating(to.element, [&]<class To>(To /*number*/) {
      convert_elements<From, To>(bytes, result.data());
    });
  });
  return result;
}

/// Copies elements of type `from` to the device, as the elements of `target` from `first` on.
inline void upload_converted(std::span<const std::byte> bytes, const StoredType& from,
                             const Array& target, std::size_t first = 0) {
  if (bytes.empty()) return;
  const ArrayType& to = *target.type;
  void* address = static_cast<std::byte*>(target.address()) + first * to.element_bytes;
  if (from.element == to.element) return to.upload(bytes.data(), address, bytes.size());
  const std::vector<std::byte> values = converted(bytes, from, to);
  to.upload(values.data(), address, values.size());
}

}  // namespace retape::detail
