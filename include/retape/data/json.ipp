#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include "retape/data/json.hpp"

namespace retape::detail {

/// Checks the limits that hold for any text, calls `parse`, and turns its error into ours.
template <class Parse>
nlohmann::json parse_within_limits(std::string_view text, std::string_view op,
                                   std::string_view where, const Parse& parse) {
  const JsonExtent extent = measure_json(text);
  require(extent.depth <= max_json_depth, op, where, ": the JSON nests deeper than ",
          max_json_depth, " levels");
  require(extent.breaks <= max_json_breaks, op, where, ": the JSON has more than ", max_json_breaks,
          " line breaks and tabs with no string or number among them");
  try {
    return parse(extent);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    fail(op, where, ": not valid JSON: ", cause.substr(cause.find("] ") + 2, 200));
  }
}

/// Counts only the values that `filter` keeps.
inline nlohmann::json parse_counting_kept(std::string_view text, std::string_view op,
                                          std::string_view where,
                                          const nlohmann::json::parser_callback_t& filter) {
  using Event = nlohmann::json::parse_event_t;
  struct Level {
    std::size_t entries = 0;
    std::size_t values_before_last = 0;
  };
  std::array<Level, max_json_depth + 2> levels{};
  std::size_t values = 0;
  return nlohmann::json::parse(text, [&](int depth, Event event, nlohmann::json& value) {
    const bool keep = filter(depth, event, value);
    Level& level = levels[depth];
    if (event == Event::object_end) {
      require(level.entries <= max_json_kept_entries, op, where,
              ": the JSON has a list of more than ", max_json_kept_entries,
              " entries where no long list is expected");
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

}  // namespace retape::detail

namespace retape::detail {

RETAPE_INLINE std::string read_bounded(const std::filesystem::path& path, std::string_view op) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  require(!error, op, path.string(), ": ", error.message());
  require(size <= max_json_bytes, op, path.string(), ": its ", size, " bytes exceed the limit of ",
          max_json_bytes);
  std::string text(size, '\0');
  const bool read =
      std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text)).good();
  require(read, op, path.string(), ": ", std::generic_category().message(errno));
  return text;
}

RETAPE_INLINE JsonExtent measure_json(std::string_view text) {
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

RETAPE_INLINE void check_json_values(std::size_t count, std::string_view op,
                                     std::string_view where) {
  require(count <= max_json_values, op, where, ": the JSON has more than ", max_json_values,
          " values");
}

RETAPE_INLINE void parse_filtered_json(std::string_view text, std::string_view op,
                                       std::string_view where,
                                       const nlohmann::json::parser_callback_t& filter) {
  parse_within_limits(text, op, where, [&](const JsonExtent& /*extent*/) {
    return parse_counting_kept(text, op, where, filter);
  });
}

}  // namespace retape::detail

namespace retape::data {

RETAPE_INLINE nlohmann::json parse_json(std::string_view text, std::string_view op,
                                        std::string_view where) {
  return detail::parse_within_limits(text, op, where, [&](const detail::JsonExtent& extent) {
    detail::check_json_values(extent.values, op, where);
    return nlohmann::json::parse(text);
  });
}

RETAPE_INLINE nlohmann::json read_json(const std::filesystem::path& path, std::string_view op) {
  const std::string text = detail::read_bounded(path, op);
  nlohmann::json json = parse_json(text, op, path.string());
  require(json.is_object(), op, path.string(), ": it holds a JSON ", json.type_name(),
          ", not an object");
  return json;
}

}  // namespace retape::data
