// JSON from users' files, within limits. Needs nlohmann-json.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include "retape/core/error.hpp"

namespace retape::detail {

inline constexpr std::uintmax_t max_json_bytes = 256U << 20U;
/// Copying and printing a value recurse on its depth.
inline constexpr int max_json_depth = 64;

/// Counts brackets outside strings. The parser's own callback makes long arrays quadratic.
inline bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (text[i] == '\\') ++i;
    } else if (text[i] == '[' || text[i] == '{') {
      if (++depth > max_json_depth) return true;
    } else if (text[i] == ']' || text[i] == '}') {
      depth = std::max(depth - 1, 0);
    }
  }
  return false;
}

/// Errors read "op: where: cause".
template <class Json = nlohmann::json>
Json parse_json(std::string_view text, std::string_view op, std::string_view where,
                const typename Json::parser_callback_t& filter = nullptr) {
  require(!nests_too_deeply(text), op, where, ": the JSON nests deeper than ", max_json_depth,
          " levels");
  try {
    return Json::parse(text, filter);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    fail(op, where, ": not valid JSON: ", cause.substr(cause.find("] ") + 2, 200));
  }
}

/// A file whose top level is an object.
template <class Json = nlohmann::json>
Json read_json(const std::filesystem::path& path, std::string_view op) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  require(!error, op, path.string(), ": ", error.message());
  require(size <= max_json_bytes, op, path.string(), ": its ", size, " bytes exceed the limit of ",
          max_json_bytes);
  std::string text(size, '\0');
  const bool read =
      std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text)).good();
  require(read, op, path.string(), ": ", std::generic_category().message(errno));
  Json json = parse_json<Json>(text, op, path.string());
  require(json.is_object(), op, path.string(), ": it holds a JSON ", json.type_name(),
          ", not an object");
  return json;
}

}  // namespace retape::detail
