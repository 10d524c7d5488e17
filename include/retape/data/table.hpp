// Named columns from CSV, TSV or JSON Lines. Needs ICU and nlohmann-json (the target retape::data).
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/number.hpp"
#include "retape/data/table/columns.hpp"
#include "retape/data/table/delimited.hpp"
#include "retape/data/table/json_lines.hpp"
#include "retape/data/text_file.hpp"

namespace retape::data {

struct TableOptions {
  Quoting quoting = Quoting::automatic;
  Index max_bytes = detail::default_max_text_bytes;  ///< a larger file is refused
};

/// A name that ends in .jsonl, .ndjson or .json means JSON Lines. In any other file, the column
/// names find the header and its separator. There must be a row; its cells may be empty.
inline Table read_table(const std::filesystem::path& path,
                        const std::vector<std::string>& column_names,
                        const TableOptions& options = {}) {
  constexpr std::string_view op = "read_table";
  require(!column_names.empty(), op, path.string(), ": no column was asked for");
  std::string extension = path.extension().string();
  for (char& c : extension) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  const detail::TextFile file(path, op, options.max_bytes);
  if (detail::is_blank(file.text())) file.refuse("no rows: the file is empty");
  const bool is_json = extension == ".jsonl" || extension == ".ndjson" || extension == ".json";
  Table table =
      is_json ? detail::read_json_lines(file, column_names)
              : detail::delimited::read(file, column_names, options.quoting, extension == ".tsv");
  if (table.size() == 0) file.refuse("no rows follow the header");
  return table;
}

}  // namespace retape::data
