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

/// The conversion goes through double, which holds every floating type exactly.
inline std::vector<std::byte> converted(std::span<const std::byte> bytes, const StoredType& from,
                                        const ArrayType& to) {
  const std::size_t count = bytes.size() / from.bytes;
  std::vector<std::byte> result(count * to.element_bytes);
  std::array<double, 1024> block{};
  for (std::size_t start = 0; start < count; start += block.size()) {
    const std::size_t size = std::min(block.size(), count - start);
    with_floating(from.element, [&]<class T>(T number) {
      for (std::size_t i = 0; i < size; ++i) {
        std::memcpy(static_cast<void*>(&number), &bytes[(start + i) * sizeof(T)], sizeof(T));
        block[i] = convert<double>(number);
      }
    });
    with_floating(to.element, [&]<class T>(T number) {
      for (std::size_t i = 0; i < size; ++i) {
        number = convert<T>(block[i]);
        std::memcpy(&result[(start + i) * sizeof(T)], &number, sizeof(T));
      }
    });
  }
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
