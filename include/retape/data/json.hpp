// JSON from users' files, within limits. Needs nlohmann-json.
#pragma once

#include <nlohmann/json.hpp>

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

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
