#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "retape/data/file_names.hpp"
#include "retape/data/table.hpp"
#include "retape/data/table/delimited.hpp"
#include "retape/data/table/json_array.hpp"
#include "retape/data/table/json_lines.hpp"

namespace retape::data {

RETAPE_INLINE Table read_table(const std::filesystem::path& path,
                               const std::vector<std::string>& column_names,
                               const TableOptions& options) {
  constexpr std::string_view op = "read_table";
  require(!column_names.empty(), op, path.string(), ": no column was asked for");
  const detail::TextFile file(path, op, options.max_bytes);
  if (detail::is_blank(file.text())) file.refuse("no rows: the file is empty");
  if (has_extension(path, {".json"}) && detail::trim_left(file.text()).starts_with('[')) {
    return detail::JsonArrayReader(file).read(column_names, options);
  }
  const bool is_json = has_extension(path, {".jsonl", ".ndjson", ".json"});
  Table table =
      is_json ? detail::read_json_lines(file, column_names, options)
              : detail::delimited::read(file, column_names, options, has_extension(path, {".tsv"}));
  if (table.size() == 0) file.refuse("no rows follow the header");
  return table;
}

}  // namespace retape::data
