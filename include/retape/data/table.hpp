// Named columns from CSV, TSV or JSON Lines. Needs ICU and nlohmann-json (the target retape::data).
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "retape/data/number.hpp"
#include "retape/data/table/types.hpp"
#include "retape/data/text_file.hpp"

namespace retape::data {

struct TableOptions {
  Quoting quoting = Quoting::automatic;
  Index max_bytes = detail::default_max_text_bytes;  ///< a larger file is refused
};

/// A name that ends in .jsonl, .ndjson or .json means JSON Lines. In any other file, the column
/// names find the header and its separator. There must be a row; its cells may be empty.
Table read_table(const std::filesystem::path& path, const std::vector<std::string>& column_names,
                 const TableOptions& options = {});

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/table.ipp"
#endif
