// Writes that a crash or a full disk cannot leave half done: write beside, sync, then rename.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "retape/core/error.hpp"

namespace retape::detail {

inline void check_written(const std::error_code& error, const std::filesystem::path& path) {
  if (error) throw Error(join("cannot write ", path.string(), ": ", error.message()));
}

inline void check_written(bool succeeded, const std::filesystem::path& path) {
  if (!succeeded) check_written(std::error_code(errno, std::generic_category()), path);
}

/// Makes the creation or renaming of `path` itself survive a power cut.
inline void sync_entry(const std::filesystem::path& path) {
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  check_written(descriptor >= 0, path);
  // EINVAL: this file system has nothing to sync for a folder.
  const int cause = fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
  close(descriptor);
  check_written(std::error_code(cause, std::generic_category()), path);
}

inline void create_folder(const std::filesystem::path& folder) {
  std::error_code error;
  const bool created = std::filesystem::create_directories(folder, error);
  check_written(error, folder);
  if (created) sync_entry(std::filesystem::canonical(folder));
}

/// The temporary name under which `path` is written. The name is fixed, so that the next attempt
/// clears what a crash left.
inline std::filesystem::path partial_path(const std::filesystem::path& path) {
  return path.parent_path() / join('.', path.filename().string(), ".partial");
}

inline bool is_partial(const std::filesystem::path& path) {
  const std::string name = path.filename().string();
  return name.starts_with('.') && name.ends_with(".partial");
}

/// Until `commit`, a file that is already at `path` stays as it is.
class DurableFile {
 public:
  explicit DurableFile(std::filesystem::path path)
      : path_(std::move(path)),
        partial_(partial_path(path_)),
        descriptor_(open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
    check_written(descriptor_ >= 0, path_);
  }
  DurableFile(const DurableFile&) = delete;
  DurableFile& operator=(const DurableFile&) = delete;
  ~DurableFile() {
    if (descriptor_ >= 0) close(descriptor_);
    unlink(partial_.c_str());
  }

  void write(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
      check_written(count >= 0 || errno == EINTR, path_);
      if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
    }
  }

  void commit() {
    check_written(fsync(descriptor_) == 0, path_);
    check_written(close(std::exchange(descriptor_, -1)) == 0, path_);
    check_written(rename(partial_.c_str(), path_.c_str()) == 0, path_);
    sync_entry(path_);
  }

  /// Commits under another name in the same folder.
  void commit_as(std::filesystem::path path) {
    path_ = std::move(path);
    commit();
  }

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  int descriptor_;
};

inline void write_file_durably(const std::filesystem::path& path, std::string_view bytes) {
  DurableFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace retape::detail
