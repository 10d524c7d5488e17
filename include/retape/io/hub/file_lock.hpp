// The lock that huggingface_hub takes too, so that one process downloads a file while others wait.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <functional>

#include "retape/io/files/durable_file.hpp"

namespace retape::detail::hub {

/// The lock only saves work. On a file system without locks, each process downloads its own copy.
class FileLock {
 public:
  FileLock(const std::filesystem::path& path, const std::function<void()>& before_waiting) {
    create_folder(path.parent_path());
    descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (descriptor_ < 0) return;  // in a shared cache, the file may be another user's
    held_ = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
    if (held_ || errno != EWOULDBLOCK) return;
    before_waiting();
    do {
      held_ = flock(descriptor_, LOCK_EX) == 0;
    } while (!held_ && errno == EINTR);
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  bool is_held() const { return held_; }

 private:
  int descriptor_ = -1;
  bool held_ = false;
};

}  // namespace retape::detail::hub
