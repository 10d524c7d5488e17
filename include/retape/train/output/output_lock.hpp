// The lock that keeps a second run out of a run's folder.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "retape/core/error.hpp"

namespace retape::detail::training {

/// The lock is on one of the folder's files, and ends with the process at the latest.
/// The file is created if need be, and must keep its place while the run lasts.
class OutputLock {
 public:
  OutputLock(const std::filesystem::path& file, std::string_view option)
      : descriptor_(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) {
    require(descriptor_ >= 0, option, "cannot write ", file.string(), ": ",
            std::generic_category().message(errno));
    // A file system without locks is no reason not to train.
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    close(descriptor_);
    fail(option, "another run is writing to ", file.parent_path().string());
  }
  OutputLock(const OutputLock&) = delete;
  OutputLock& operator=(const OutputLock&) = delete;
  ~OutputLock() { close(descriptor_); }

 private:
  int descriptor_;
};

}  // namespace retape::detail::training
