// Safetensors files and saves with any header, which the library would not write.
#pragma once

#include <nlohmann/json.hpp>
#include <zlib.h>

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <string>
#include <string_view>

#include "support/files.hpp"

namespace retape::testing {

template <class Number>
std::string little_endian(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

inline std::string safetensors_bytes(std::string_view header, std::string_view data = "") {
  return little_endian<std::uint64_t>(header.size()).append(header).append(data);
}

/// With the checksum that a save ends in.
inline std::string sealed_bytes(std::string_view header, std::string_view data) {
  const std::string body = safetensors_bytes(header, data);
  const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return body + little_endian(static_cast<std::uint32_t>(checksum));
}

struct SaveParts {
  nlohmann::json header;  ///< in which the record is JSON, not a string
  std::string data;       ///< without the checksum
};

inline SaveParts read_save(const std::filesystem::path& folder) {
  const std::string file = read_file(folder / "state.safetensors");
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof length);
  nlohmann::json header = nlohmann::json::parse(file.substr(sizeof length, length));
  nlohmann::json& record = header["__metadata__"]["state"];
  record = nlohmann::json::parse(record.get<std::string>());
  const std::size_t start = sizeof length + length;
  return {header, file.substr(start, file.size() - start - sizeof(std::uint32_t))};
}

}  // namespace retape::testing
