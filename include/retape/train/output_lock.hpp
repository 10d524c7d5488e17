#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "retape/train/options.hpp"

namespace trainer {

/// Keeps a second run out of a folder, by a lock on one of its files that ends with the process.
/// The file is created if need be, and must keep its place while the run lasts.
class OutputLock {
 public:
  explicit OutputLock(const std::filesystem::path& file)
      : descriptor_(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) {
    rt::require(descriptor_ >= 0, "--output", "cannot write ", file.string(), ": ",
                std::generic_category().message(errno));
    // A file system without locks is no reason not to train.
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    close(descriptor_);
    throw rt::Error("--output: another run is writing to " + file.parent_path().string());
  }
  OutputLock(const OutputLock&) = delete;
  OutputLock& operator=(const OutputLock&) = delete;
  ~OutputLock() { close(descriptor_); }

 private:
  int descriptor_;
};

}  // namespace trainer
