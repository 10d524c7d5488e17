// Tables with one JSON object on each line.
#pragma once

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

inline nlohmann::json parse_json_line(const TextFile& file, Index line, std::string_view text) {
  const std::string rule = ", but JSON Lines has one whole object on each line";
  text = trim_left(text);
  if (text.starts_with('[')) file.refuse(line, "a JSON array starts here" + rule);
  if (text.starts_with('{') && is_blank(text.substr(1))) {
    file.refuse(line, "an object is spread over several lines" + rule);
  }
  if (!text.starts_with('{')) file.refuse(line, join("it holds ", excerpt(text), rule));
  if (text.size() > max_json_bytes) {
    file.refuse(line, join("its ", text.size(), " bytes exceed the limit of ", max_json_bytes));
  }
  return parse_json(text, file.op(), file.place(line));
}

inline data::Table read_json_lines(const TextFile& file, const std::vector<std::string>& wanted) {
  data::Table table;
  table.columns.resize(wanted.size());
  std::string_view rest = file.text();
  for (Index line = 1; !rest.empty(); ++line) {
    const std::string_view text = take_line(rest);
    if (is_blank(text)) continue;
    const nlohmann::json row = parse_json_line(file, line, text);
    for (std::size_t column = 0; column < wanted.size(); ++column) {
      auto value = row.find(wanted[column]);
      if (value == row.end()) {
        ColumnNames keys;
        for (auto item = row.begin(); item != row.end(); ++item) keys.names.push_back(item.key());
        value = row.find(keys.names[keys.find(wanted[column], file, line, "key")]);
      }
      if (value->is_null() || value->is_structured()) {
        file.refuse(line, join("'", wanted[column], "' is ", value->is_null() ? "" : "an ",
                               value->type_name(), ", not a string, a number or a boolean"));
      }
      table.columns[column].push_back(json_cell(*value));
    }
    table.lines.push_back(line);
  }
  return table;
}

}  // namespace retape::detail
