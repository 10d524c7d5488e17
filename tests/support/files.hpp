// Scratch folders, and the files that tests put in them.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"

namespace retape::testing {

/// A new folder that goes away with this object.
class ScratchFolder {
 public:
  ScratchFolder() : path_(std::filesystem::temp_directory_path() / "retape-XXXXXX") {
    require(mkdtemp(path_.data()) != nullptr, "ScratchFolder", "cannot create ", path_);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string operator/(const std::string& name) const { return path_ + '/' + name; }

 private:
  std::string path_;
};

inline std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline void write_file(const std::string& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

inline void write_gzip(const std::string& path, std::string_view bytes) {
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  require(gzclose(file) == Z_OK, "write_gzip", "cannot write ", path);
}

/// The header of an IDX file of unsigned bytes.
inline std::string idx_header(const Shape& shape) {
  std::string header{0, 0, 8, static_cast<char>(shape.rank())};
  for (const Index size : shape) {
    for (const int shift : {24, 16, 8, 0}) header += static_cast<char>(size >> shift);
  }
  return header;
}

}  // namespace retape::testing
