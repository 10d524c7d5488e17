// Reads named columns from CSV, TSV, JSON or Parquet. Needs ICU and nlohmann-json (the CMake target
// retape::text), and for Parquet also Apache Arrow (retape::parquet).
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "retape/data/number.hpp"
#include "retape/data/table/types.hpp"
#include "retape/data/text_file.hpp"

namespace retape::data {

/// Reads the named columns. A file whose name ends in .jsonl or .ndjson is JSON Lines, and a .json
/// file is JSON Lines or one array of objects. A .parquet file is Parquet. In any other file, the
/// column names identify the header and its separator. There must be at least one row, but cells
/// may be empty.
Table read_table(const std::filesystem::path& path, const std::vector<std::string>& column_names,
                 const TableOptions& options = {});

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/table.ipp"
#endif
