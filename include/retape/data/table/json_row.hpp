// Turns JSON objects into the rows of a table.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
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

inline const nlohmann::json& json_value(const nlohmann::json& row, const std::string& key,
                                        const TextFile& file, Index line) {
  if (const auto value = row.find(key); value != row.end()) return *value;
  ColumnNames keys;
  for (auto item = row.begin(); item != row.end(); ++item) keys.names.push_back(item.key());
  return row.at(keys.names[keys.find(key, file, line, "key")]);
}

/// `text` is the object, which starts on `line` of the file.
inline std::vector<std::string> json_cells(const TextFile& file, Index line, std::string_view text,
                                           const std::vector<std::string>& wanted,
                                           const data::TableOptions& options) {
  if (text.size() > max_json_bytes) {
    file.refuse(line, join("its ", text.size(), " bytes exceed the limit of ", max_json_bytes));
  }
  // The parser's own line numbers count from the start of the row.
  const bool is_one_line = text.find('\n') == std::string_view::npos;
  const nlohmann::json row = parse_json(
      text, file.op(), file.place(line) + (is_one_line ? "" : ": in the row that starts here"));
  std::vector<std::string> cells;
  for (const std::string& key : wanted) {
    const nlohmann::json& value = json_value(row, key, file, line);
    const bool is_list = value.is_array() && std::ranges::count(options.lists, key) > 0;
    if (value.is_null() ? !options.keep_gaps : value.is_structured() && !is_list) {
      file.refuse(line, join("'", key, "' is ", value.is_null() ? "" : "an ", value.type_name(),
                             ", not a string, a number or a boolean"));
    }
    cells.push_back(value.is_null() ? "" : json_cell(value));
  }
  return cells;
}

/// Collects a table's rows. With `keep_gaps` a row that cannot be read keeps its place. The fault
/// is the file's if none of its first rows can be read, or if most of them lack a key.
class JsonRows {
 public:
  JsonRows(std::size_t columns, bool keep_gaps) : keep_gaps_(keep_gaps) {
    table_.columns.resize(columns);
  }

  bool has_good_row() const { return std::ssize(table_.faults) < table_.size(); }

  /// `read` returns the row's cells, or throws.
  void add(Index line, const std::function<std::vector<std::string>()>& read) {
    std::vector<std::string> cells(table_.columns.size());
    try {
      cells = read();
    } catch (const Error& fault) {
      if (!keep_gaps_) throw;
      if (!first_fault_) first_fault_ = std::current_exception();
      if (dynamic_cast<const data::MissingColumn*>(&fault) != nullptr) {
        if (missing_ == 0) first_missing_ = std::current_exception();
        ++missing_;
      }
      table_.faults[table_.size()] = fault.what();
    }
    for (std::size_t k = 0; k < cells.size(); ++k) table_.columns[k].push_back(std::move(cells[k]));
    table_.lines.push_back(line);
    if (table_.size() == first_rows) check_first_rows();
  }

  data::Table take() {
    if (table_.size() < first_rows) check_first_rows();
    return std::move(table_);
  }

 private:
  static constexpr Index first_rows = 100;

  void check_first_rows() const {
    if (2 * missing_ > table_.size()) std::rethrow_exception(first_missing_);
    if (first_fault_ && !has_good_row()) std::rethrow_exception(first_fault_);
  }

  bool keep_gaps_;
  data::Table table_;
  Index missing_ = 0;  // the rows that lack a key
  std::exception_ptr first_fault_;
  std::exception_ptr first_missing_;
};

}  // namespace retape::detail
