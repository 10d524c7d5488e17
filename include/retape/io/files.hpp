// Reads and writes whole files, with errors that name the file and the cause.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "retape/core/macros.hpp"

namespace retape::io {

/// The bytes of a regular file. An error starts with `op`.
std::string read_file(const std::filesystem::path& path, std::string_view op = "read_file");

/// Creates the file's folder if need be. A crash or a full disk leaves the old file or the new one,
/// never a part of it.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/files.ipp"
#endif
