// Tables in Parquet files. Needs Apache Arrow (the CMake target retape::parquet).
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "retape/data/table/types.hpp"

namespace retape::detail {

data::Table read_parquet(const std::filesystem::path& path, const std::vector<std::string>& wanted,
                         const data::TableOptions& options);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/data/table/parquet.ipp"
#endif
