#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>

#include "retape/core/error.hpp"

namespace retape::detail {

/// A file that is there but cannot be had now, for want of rights, memory or descriptors.
class FileUnavailable : public Error {
 public:
  using Error::Error;
};

/// A whole file in the address space, read-only.
class MappedFile {
 public:
  MappedFile(const std::filesystem::path& path, std::string_view op) {
    // Without O_NONBLOCK, opening a named pipe would wait for its writer.
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) refuse(path, op, errno);
    struct stat status{};
    const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    size_ = regular ? static_cast<std::size_t>(status.st_size) : 0;
    if (size_ > 0) data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
    const int cause = errno;
    close(descriptor);
    require(regular, op, path.string(), ": it is not a regular file");
    if (data_ == MAP_FAILED) refuse(path, op, cause);
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() {
    if (data_ != nullptr) munmap(data_, size_);
  }

  std::span<const std::byte> bytes() const { return {static_cast<std::byte*>(data_), size_}; }
  std::string_view text() const { return {static_cast<char*>(data_), size_}; }

 private:
  [[noreturn]] static void refuse(const std::filesystem::path& path, std::string_view op,
                                  int cause) {
    const std::string message =
        join(op, ": ", path.string(), ": ", std::generic_category().message(cause));
    if (cause == ENOENT || cause == ENOTDIR) throw Error(message);
    throw FileUnavailable(message);
  }

  void* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace retape::detail
