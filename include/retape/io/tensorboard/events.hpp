// The format that TensorBoard reads: a TFRecord file of Event messages
// (tensorboard/compat/proto/event.proto). The few protobuf fields are written by hand, so nothing
// needs to be linked.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iomanip>
#include <string>
#include <string_view>
#include <system_error>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"

namespace retape::detail::tfevents {

inline std::uint32_t crc32c(std::string_view bytes) {
  static constexpr auto table = [] {
    std::array<std::uint32_t, 256> remainders{};
    for (std::uint32_t byte = 0; byte < remainders.size(); ++byte) {
      std::uint32_t crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78U);
      remainders[byte] = crc;
    }
    return remainders;
  }();
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) crc = (crc >> 8U) ^ table[static_cast<std::uint8_t>(crc ^ byte)];
  return ~crc;
}

inline std::string little_endian(std::uint64_t value, std::size_t size) {
  std::string bytes;
  for (; bytes.size() < size; value >>= 8U) bytes += static_cast<char>(value);
  return bytes;
}

/// The length and the payload, each followed by its masked checksum.
inline std::string record(const std::string& payload) {
  const auto with_checksum = [](const std::string& bytes) {
    return bytes + little_endian(std::rotr(crc32c(bytes), 15) + 0xA282EAD8U, 4);
  };
  return with_checksum(little_endian(payload.size(), 8)) + with_checksum(payload);
}

inline std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80U; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

// A protobuf field starts with its number times 8, plus a code for its type.
inline std::string field(unsigned number, Index value) {
  return value == 0 ? "" : varint(number * 8) + varint(static_cast<std::uint64_t>(value));
}
inline std::string field(unsigned number, double value) {
  return varint(number * 8 + 1) + little_endian(std::bit_cast<std::uint64_t>(value), 8);
}
inline std::string field(unsigned number, std::string_view value) {
  return varint(number * 8 + 2) + varint(value.size()).append(value);
}
inline std::string field(unsigned number, float value) {
  return varint(number * 8 + 5) + little_endian(std::bit_cast<std::uint32_t>(value), 4);
}

inline std::string event(double time, Index step, const std::string& content) {
  return record(field(1, time) + field(2, step) + content);
}

/// Event.file_version. From 2 on, only a session's start discards earlier events.
inline std::string version() { return field(3, "brain.Event:2"); }

/// Event.summary.value{tag, simple_value}
inline std::string scalar(std::string_view tag, float value) {
  return field(5, field(1, field(1, tag) + field(2, value)));
}

/// Event.session_log.status = START
inline std::string session_start() { return field(7, field(1, Index{1})); }

inline double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// TensorBoard reads a folder's files in the order of their names, which hold the time in seconds.
/// A later second stands in where the clock has not passed that of an existing file.
inline std::filesystem::path next_file(const std::filesystem::path& folder,
                                       std::error_code& error) {
  constexpr std::string_view prefix = "events.out.tfevents.";
  constexpr int digits = 10;
  auto second = static_cast<Index>(now());
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(prefix)) continue;
    const std::string stamp = name.substr(prefix.size(), digits);
    Index taken = 0;
    std::from_chars(stamp.data(), stamp.data() + stamp.size(), taken);
    second = std::max(second, taken + 1);
  }
  return folder / join(prefix, std::setfill('0'), std::setw(digits), second, ".retape.", getpid());
}

}  // namespace retape::detail::tfevents
