// Serialises small values into the payload of a header. All ranks have the same byte order.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "retape/core/error.hpp"

namespace retape::detail {

template <class... Fields>
std::string pack(const Fields&... fields);

template <class Field>
void append_field(std::string& packet, const Field& field) {
  if constexpr (std::is_same_v<Field, std::vector<bool>>) {
    std::string bits((field.size() + 7) / 8, '\0');
    for (std::size_t k = 0; k < field.size(); ++k) {
      if (field[k]) bits[k / 8] = static_cast<char>(bits[k / 8] | 1 << k % 8);
    }
    packet += pack(field.size()) + bits;
  } else if constexpr (requires { field.begin(); }) {
    append_field(packet, field.size());
    if constexpr (std::is_convertible_v<Field, std::string_view>) {
      packet += field;
    } else {
      for (const auto& item : field) append_field(packet, item);
    }
  } else {
    static_assert(std::is_trivially_copyable_v<Field>);
    packet.append(reinterpret_cast<const char*>(&field), sizeof field);
  }
}

inline std::string_view take_bytes(std::string_view& packet, std::size_t count) {
  require(count <= packet.size(), "dist",
          "another rank's header is cut short; all ranks must run the same build");
  const std::string_view bytes = packet.substr(0, count);
  packet.remove_prefix(count);
  return bytes;
}

template <class Field>
void take_field(std::string_view& packet, Field& field) {
  if constexpr (requires { field.begin(); }) {
    std::size_t count = 0;
    take_field(packet, count);
    field.clear();
    if constexpr (std::is_same_v<Field, std::vector<bool>>) {
      const std::string_view bits = take_bytes(packet, (count + 7) / 8);
      for (std::size_t k = 0; k < count; ++k) field.push_back((bits[k / 8] >> k % 8 & 1) != 0);
    } else if constexpr (std::is_same_v<Field, std::string>) {
      field = take_bytes(packet, count);
    } else {
      while (field.size() < count) take_field(packet, field.emplace_back());
    }
  } else {
    std::memcpy(static_cast<void*>(&field), take_bytes(packet, sizeof field).data(), sizeof field);
  }
}

/// Serialises numbers, strings and vectors of them. `unpack` reads them back in the same order.
template <class... Fields>
std::string pack(const Fields&... fields) {
  std::string packet;
  (append_field(packet, fields), ...);
  return packet;
}

template <class... Fields>
void unpack(std::string_view packet, Fields&... fields) {
  (take_field(packet, fields), ...);
}

template <class Field>
Field unpacked(std::string_view packet) {
  Field field{};
  unpack(packet, field);
  return field;
}

}  // namespace retape::detail
