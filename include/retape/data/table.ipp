#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "retape/data/file_names.hpp"
#include "retape/data/table.hpp"
#include "retape/data/table/delimited.hpp"
#include "retape/data/table/json_array.hpp"
#include "retape/data/table/json_lines.hpp"

#ifdef RETAPE_USE_PARQUET
#include "retape/data/table/parquet.hpp"
#endif

namespace retape::detail {

/// Spark names such a folder like a file, and the Hugging Face hub names it after a subset.
inline bool is_folder_of_shards(const std::filesystem::path& path) {
  std::error_code error;
  for (std::filesystem::directory_iterator file(path, error), end; !error && file != end;
       file.increment(error)) {
    if (data::has_extension(file->path(), {".parquet"})) return true;
  }
  return false;
}

}  // namespace retape::detail

namespace retape::data {

RETAPE_INLINE Table read_table(const std::filesystem::path& path,
                               const std::vector<std::string>& column_names,
                               const TableOptions& options) {
  constexpr std::string_view op = "read_table";
  require(!column_names.empty(), op, path.string(), ": no column was asked for");
  require(!detail::is_folder_of_shards(path), op, path.string(),
          ": it is a folder of Parquet shards; name one file, or join the shards of one split with "
          "pyarrow.parquet's read_table and write_table");
  if (has_extension(path, {".parquet"})) {
#ifdef RETAPE_USE_PARQUET
    return detail::read_parquet(path, column_names, options);
#else
    detail::fail(op, path.string(),
                 ": this program was built without Parquet. Install Apache Arrow, or run retape's "
                 "tools/fetch_arrow.sh, then run CMake again and build with retape::parquet; or "
                 "export the table as CSV or JSON Lines");
#endif
  }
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
