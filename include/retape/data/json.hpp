// Reads JSON from users' files, within limits that keep a small file from taking much memory or
// time. Needs nlohmann-json (the CMake target retape::io).
#pragma once

#include <nlohmann/json.hpp>

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "retape/core/error.hpp"

namespace retape::detail {

inline constexpr std::uintmax_t max_json_bytes = 256U << 20U;
/// Copying and printing a value are recursive, so its depth must be bounded.
inline constexpr int max_json_depth = 64;
/// A value of two bytes in the text can take a hundred bytes in the parsed tree.
inline constexpr std::size_t max_json_values = 1U << 22U;
/// nlohmann's syntax errors quote all the text since the last string or number, with eight bytes
/// for each line break or tab. It builds that message before any callback or SAX handler can stop
/// it.
inline constexpr std::size_t max_json_breaks = 1U << 20U;
/// With a filter, nlohmann's parser scans all the kept entries of a list at the end of each object
/// in that list, which is quadratic.
inline constexpr std::size_t max_json_kept_entries = 1U << 14U;

struct JsonExtent {
  int depth = 0;
  std::size_t values = 1;  ///< an empty array or object counts twice
  std::size_t breaks = 0;  ///< the most line breaks and tabs between two strings or numbers
};

/// Measures a text in one quick pass, without parsing it. nlohmann's own interfaces cannot replace
/// this: its callback makes long arrays quadratic, and its SAX events do not show white space.
JsonExtent measure_json(std::string_view text);

void check_json_values(std::size_t count, std::string_view op, std::string_view where);

/// The bytes of a file of at most `max_json_bytes`.
std::string read_bounded(const std::filesystem::path& path, std::string_view op);

/// Parses a text in which `filter` drops what its caller has read. Dropped objects stop counting
/// towards the limit on values, so a file may have any number of them.
void parse_filtered_json(std::string_view text, std::string_view op, std::string_view where,
                         const nlohmann::json::parser_callback_t& filter);

}  // namespace retape::detail

namespace retape::data {

/// Parses JSON within retape's limits on depth and size. An error reads "op: where: cause".
nlohmann::json parse_json(std::string_view text, std::string_view op = "parse_json",
                          std::string_view where = "the text");

/// Reads a JSON file whose top level is an object. An error starts with `op` and the file's name.
nlohmann::json read_json(const std::filesystem::path& path, std::string_view op = "read_json");

}  // namespace retape::data

namespace retape::detail {

using data::parse_json;
using data::read_json;

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/data/json.ipp"
#endif
