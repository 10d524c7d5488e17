#pragma once

#include <cstddef>
#include <filesystem>
#include <numeric>
#include <string>
#include <vector>

#include "retape/data/table/columns.hpp"
#include "retape/data/table/parquet.hpp"
#include "retape/data/table/parquet_cells.hpp"
#include "retape/data/table/parquet_file.hpp"

namespace retape::detail {

RETAPE_INLINE data::Table read_parquet(const std::filesystem::path& path,
                                       const std::vector<std::string>& wanted,
                                       const data::TableOptions& options) {
  ParquetFile file(path, options.max_bytes);
  ColumnNames header;
  for (const auto& field : file.schema().fields()) header.names.push_back(field->name());
  // Callers try several sets of names, so a missing column must show before anything is unpacked.
  std::vector<int> fields;
  for (const std::string& name : wanted) {
    fields.push_back(static_cast<int>(header.find(name, ParquetFile::op, file.name(), "column")));
  }
  if (file.rows() == 0) file.refuse("it has no rows");

  // A few bytes can stand for a billion empty cells, so a cell counts as more than its text.
  Index bytes_left = options.max_bytes;
  data::Table table;
  for (std::size_t column = 0; column < wanted.size(); ++column) {
    const ParquetCells format(file, fields[column], wanted[column], options);
    std::vector<std::string>& cells = table.columns.emplace_back();
    if (file.rows() > bytes_left / Index{sizeof(std::string)}) file.refuse_unpacked_size();
    bytes_left -= file.rows() * Index{sizeof(std::string)};
    file.read_column(fields[column], [&](const arrow::Array& values) {
      for (Index i = 0; i < values.length(); ++i) {
        cells.push_back(format.cell(values, i, std::ssize(cells) + 1, bytes_left));
        bytes_left -= std::ssize(cells.back());
        if (bytes_left < 0) file.refuse_unpacked_size();
      }
    });
  }
  table.lines.resize(static_cast<std::size_t>(file.rows()));
  std::iota(table.lines.begin(), table.lines.end(), Index{1});
  return table;
}

}  // namespace retape::detail
