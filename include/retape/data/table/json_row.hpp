// Turns one JSON object into a row of a table.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "retape/data/json.hpp"
#include "retape/data/table/columns.hpp"
#include "retape/data/text_file.hpp"

namespace retape::detail {

/// The text of a string, boolean or number. 3.0 gives "3": pandas writes whole numbers either way.
inline std::string json_cell(const nlohmann::json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_number_float()) return value.dump();
  const double number = value.get<double>();
  if (number == 0) return "0";
  if (number != std::trunc(number)) return value.dump();
  std::array<char, 320> digits{};  // the largest double has 309
  char* const first = digits.data();
  return {first, std::to_chars(first, first + digits.size(), number, std::chars_format::fixed).ptr};
}

/// Gives null for a key that the row lacks, if it `may_lack` it.
inline const nlohmann::json& json_value(const nlohmann::json& row, const std::string& key,
                                        const TextFile& file, Index line, bool may_lack) {
  if (const auto value = row.find(key); value != row.end()) return *value;
  ColumnNames keys;
  for (auto item = row.begin(); item != row.end(); ++item) keys.names.push_back(item.key());
  try {
    return row.at(keys.names[keys.find(key, file, line, "key")]);
  } catch (const data::MissingColumn&) {
    if (!may_lack) throw;
    static const nlohmann::json none;
    return none;
  }
}

/// `text` is the object, which starts on `line` of the file.
inline void append_json_row(data::Table& table, const TextFile& file, Index line,
                            std::string_view text, const std::vector<std::string>& wanted,
                            const data::TableOptions& options) {
  if (text.size() > max_json_bytes) {
    file.refuse(line, join("its ", text.size(), " bytes exceed the limit of ", max_json_bytes));
  }
  // The parser's own line numbers count from the start of the row.
  const bool is_one_line = text.find('\n') == std::string_view::npos;
  const nlohmann::json row = parse_json(
      text, file.op(), file.place(line) + (is_one_line ? "" : ": in the row that starts here"));
  for (std::size_t column = 0; column < wanted.size(); ++column) {
    const nlohmann::json& value =
        json_value(row, wanted[column], file, line, options.keep_gaps && table.size() > 0);
    const bool is_list = value.is_array() && std::ranges::count(options.lists, wanted[column]) > 0;
    if (value.is_null() ? !options.keep_gaps : value.is_structured() && !is_list) {
      file.refuse(line, join("'", wanted[column], "' is ", value.is_null() ? "" : "an ",
                             value.type_name(), ", not a string, a number or a boolean"));
    }
    table.columns[column].push_back(value.is_null() ? "" : json_cell(value));
  }
  table.lines.push_back(line);
}

}  // namespace retape::detail
