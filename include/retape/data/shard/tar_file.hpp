// Reads a tar archive from front to back, through libarchive.
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"

namespace retape::detail {

class TarFile {
 public:
  TarFile(std::string path, std::string_view op) : path_(std::move(path)), op_(op) {
    std::error_code error;
    const bool regular = std::filesystem::is_regular_file(path_, error);
    require(regular, op_, path_, ": ", error ? error.message() : "it is not a regular file");
    archive_read_support_filter_bzip2(get());
    archive_read_support_filter_xz(get());
    archive_read_support_filter_zstd(get());
    archive_read_support_format_tar(get());
    // Otherwise a block of zeros in the middle would pass for the end.
    archive_read_set_format_option(get(), "tar", "read_concatenated_archives", "1");
    // libarchive's own gzip filter does not check the CRC.
    gzip_->file.reset(gzopen(path_.c_str(), "rbe"));
    if (gzip_->file && gzdirect(gzip_->file.get()) == 0) {
      check(archive_read_open(get(), gzip_.get(), nullptr, &inflate_block, nullptr) == ARCHIVE_OK);
    } else {
      check(archive_read_open_filename(get(), path_.c_str(), block_bytes) == ARCHIVE_OK);
    }
  }

  /// Moves to the next member, and returns false at the end.
  bool next() {
    const int status = archive_read_next_header(get(), &entry_);
    if (status == ARCHIVE_EOF && gzip_->fault.empty()) {
      // libarchive accepts a file that stops between two members, without the closing zeros.
      if (archive_filter_bytes(get(), 0) == archive_read_header_position(get())) {
        refuse("it is cut short");
      }
      return false;
    }
    check(status == ARCHIVE_OK || status == ARCHIVE_WARN);  // warns of names outside the locale
    const char* name = archive_entry_pathname(entry_);
    name_ = name != nullptr ? name : "";
    return true;
  }

  const std::string& name() const { return name_; }
  std::string place() const { return path_ + ": " + name_; }
  Index size() const { return archive_entry_size(entry_); }
  bool is_folder() const { return archive_entry_filetype(entry_) == AE_IFDIR; }
  bool is_link() const {
    return archive_entry_hardlink(entry_) != nullptr || archive_entry_symlink(entry_) != nullptr;
  }

  std::string read() {
    std::string bytes(size(), '\0');
    check(archive_read_data(get(), bytes.data(), bytes.size()) == size());
    return bytes;
  }

 private:
  static constexpr unsigned block_bytes = 1U << 16U;

  struct Gzip {
    std::unique_ptr<gzFile_s, int (*)(gzFile)> file{nullptr, &gzclose};
    std::vector<char> block = std::vector<char>(block_bytes);
    std::string fault;
  };

  static la_ssize_t inflate_block(archive* /*reader*/, void* source, const void** block) {
    Gzip& gzip = *static_cast<Gzip*>(source);
    *block = gzip.block.data();
    const int bytes = gzread(gzip.file.get(), gzip.block.data(), block_bytes);
    int status = Z_OK;
    const std::string message = gzerror(gzip.file.get(), &status);
    if (status == Z_OK) return bytes;
    gzip.fault = "gzip" + message.substr(std::min(message.rfind(": "), message.size()));
    return -1;
  }

  archive* get() const { return archive_.get(); }

  [[noreturn]] void refuse(std::string_view cause) const {
    fail(op_, path_, ": ",
         name_.empty() ? "not a whole tar archive" : "damaged at or after " + name_, ": ", cause);
  }

  void check(bool good) const {
    if (!gzip_->fault.empty()) refuse(gzip_->fault);
    if (good) return;
    const char* cause = archive_error_string(get());
    refuse(cause != nullptr ? cause : "it is cut short");
  }

  std::string path_;
  std::string_view op_;
  std::unique_ptr<Gzip> gzip_ = std::make_unique<Gzip>();
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), &archive_read_free};
  archive_entry* entry_ = nullptr;
  std::string name_;
};

}  // namespace retape::detail
