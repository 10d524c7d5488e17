// JSON from users' files, within limits. Needs nlohmann-json.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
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
/// A value of two bytes can take a hundred in the tree.
inline constexpr std::size_t max_json_values = 1U << 22U;
/// The parser's errors quote all since the last string or number, with eight bytes for a line
/// break.
inline constexpr std::size_t max_json_breaks = 1U << 20U;
/// With a filter, the parser passes over all that is kept of a list at the end of each object in
/// it.
inline constexpr std::size_t max_json_kept_entries = 1U << 14U;

struct JsonExtent {
  int depth = 0;
  std::size_t values = 1;  ///< an empty array or object counts twice
  std::size_t breaks = 0;  ///< the most line breaks and tabs between two strings or numbers
};

/// Builds no tree. The parser's own callback makes long arrays quadratic.
inline JsonExtent measure_json(std::string_view text) {
  JsonExtent extent;
  int depth = 0;
  std::size_t breaks = 0;
  for (std::size_t i = 0; i < text.size() && depth <= max_json_depth; ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"';) i += text[i] == '\\' ? 2 : 1;
      breaks = 0;
    } else if (c >= '0' && c <= '9') {
      breaks = 0;
    } else if (c == ',') {
      ++extent.values;
    } else if (c == '[' || c == '{') {
      ++extent.values;
      extent.depth = std::max(extent.depth, ++depth);
    } else if (c == ']' || c == '}') {
      depth = std::max(depth - 1, 0);
    } else if (c == '\n' || c == '\r' || c == '\t') {
      extent.breaks = std::max(extent.breaks, ++breaks);
    }
  }
  return extent;
}

inline void check_json_values(std::size_t count, std::string_view op, std::string_view where) {
  require(count <= max_json_values, op, where, ": the JSON has more than ", max_json_values,
          " values");
}

/// Objects that `filter` drops stop counting, so a file may have any number of those.
template <class Json>
Json parse_filtered_json(std::string_view text, std::string_view op, std::string_view where,
                         const typename Json::parser_callback_t& filter) {
  using Event = typename Json::parse_event_t;
  struct Level {
    std::size_t entries = 0;
    std::size_t values_before_last = 0;
  };
  std::array<Level, max_json_depth + 2> levels{};
  std::size_t values = 0;
  return Json::parse(text, [&](int depth, Event event, Json& value) {
    const bool keep = filter(depth, event, value);
    Level& level = levels[depth];
    if (event == Event::object_end) {
      require(level.entries <= max_json_kept_entries, op, where,
              ": the JSON has a list of more than ", max_json_kept_entries,
              " entries where none is expected");
      if (!keep) {
        --level.entries;
        values = level.values_before_last;
      }
    } else if (event != Event::key && event != Event::array_end) {
      ++level.entries;
      level.values_before_last = values;
      levels[depth + 1].entries = 0;
      check_json_values(++values, op, where);
    }
    return keep;
  });
}

/// Errors read "op: where: cause".
template <class Json = nlohmann::json>
Json parse_json(std::string_view text, std::string_view op, std::string_view where,
                const typename Json::parser_callback_t& filter = nullptr) {
  const JsonExtent extent = measure_json(text);
  require(extent.depth <= max_json_depth, op, where, ": the JSON nests deeper than ",
          max_json_depth, " levels");
  require(extent.breaks <= max_json_breaks, op, where, ": the JSON has more than ", max_json_breaks,
          " line breaks and tabs with no string or number among them");
  try {
    if (filter) return parse_filtered_json<Json>(text, op, where, filter);
    check_json_values(extent.values, op, where);
    return Json::parse(text);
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
