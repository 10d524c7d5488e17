#pragma once

#include "retape/io/files.hpp"
#include "retape/io/files/durable_file.hpp"
#include "retape/io/files/mapped_file.hpp"

namespace retape::io {

RETAPE_INLINE std::string read_file(const std::filesystem::path& path, std::string_view op) {
  return std::string(detail::MappedFile(path, op).text());
}

RETAPE_INLINE void write_file(const std::filesystem::path& path, std::string_view bytes) {
  if (path.has_parent_path()) detail::create_folder(path.parent_path());
  detail::write_file_durably(path, bytes);
}

}  // namespace retape::io
