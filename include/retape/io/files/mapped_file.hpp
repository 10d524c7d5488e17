// Maps a file into memory for reading.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>
#include <vector>

#include "retape/core/error.hpp"

namespace retape::detail {

/// The error for a file that exists but cannot be opened now, for lack of rights, memory or
/// descriptors.
class FileUnavailable : public Error {
 public:
  using Error::Error;
};

/// A whole file in the address space, read-only.
class MappedFile {
 public:
  MappedFile(const std::filesystem::path& path, std::string_view op) {
    std::error_code ignored;
    path_ = std::filesystem::absolute(path, ignored);
    // Without O_NONBLOCK, opening a named pipe would wait for its writer.
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) refuse(path, op, errno);
    struct stat status{};
    const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    size_ = regular ? static_cast<std::size_t>(status.st_size) : 0;
    if (size_ > 0) data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
    const int cause = errno;
    if (!regular || data_ == MAP_FAILED) close(descriptor);
    require(regular, op, path.string(), ": it is not a regular file");
    if (data_ == MAP_FAILED) refuse(path, op, cause);
    descriptor_ = descriptor;
    changed_at_ = status.st_ctim;
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() {
    if (data_ != nullptr) munmap(data_, size_);
    close(descriptor_);
  }

  std::span<const std::byte> bytes() const { return {static_cast<std::byte*>(data_), size_}; }
  std::string_view text() const { return {static_cast<char*>(data_), size_}; }

  const std::filesystem::path& path() const { return path_; }

  bool contains(std::span<const std::byte> part) const {
    const auto start = reinterpret_cast<std::uintptr_t>(data_);
    const auto first = reinterpret_cast<std::uintptr_t>(part.data());
    return start <= first && first + part.size() <= start + size_;
  }

  /// Calls `use` with `part` of the file, a megabyte at a time. The pages are unmapped after each
  /// chunk, so that a file that is copied does not count twice in the resident memory. That covers
  /// the whole file, since the kernel also maps the neighbours of a page that is read.
  void read_in_chunks(std::span<const std::byte> part, const auto& use) const {
    while (!part.empty()) {
      const std::span<const std::byte> chunk = part.first(std::min(chunk_bytes, part.size()));
      use(chunk);
      part = part.subspan(chunk.size());
      madvise(data_, size_, MADV_DONTNEED);
    }
  }

  /// Copies `part` without touching the mapping, which would crash if the file has been shortened,
  /// or deleted on NFS. In those cases it returns false.
  bool copy(std::span<const std::byte> part, void* to) const {
    const off_t start = part.data() - bytes().data();
    for (off_t done = 0; done < std::ssize(part);) {
      const ssize_t count =
          pread(descriptor_, static_cast<std::byte*>(to) + done, part.size() - done, start + done);
      if (count == 0 || (count < 0 && errno != EINTR)) return false;
      if (count > 0) done += count;
    }
    return true;
  }

  /// Gives `use` the chunks of `read_in_chunks` through `copy`.
  bool copy_in_chunks(std::span<const std::byte> part, const auto& use) const {
    std::vector<std::byte> chunk;
    for (; !part.empty(); part = part.subspan(chunk.size())) {
      chunk.resize(std::min(chunk_bytes, part.size()));
      if (!copy(part.first(chunk.size()), chunk.data())) return false;
      use(std::span<const std::byte>(chunk));
    }
    return true;
  }

  /// Whether the file may have been written to since it was opened. Unlike the time of
  /// modification, the time that this compares cannot be set back.
  bool was_modified() const {
    struct stat status{};
    return fstat(descriptor_, &status) != 0 || status.st_ctim.tv_sec != changed_at_.tv_sec ||
           status.st_ctim.tv_nsec != changed_at_.tv_nsec;
  }

 private:
  static constexpr std::size_t chunk_bytes = std::size_t{1} << 20U;

  [[noreturn]] static void refuse(const std::filesystem::path& path, std::string_view op,
                                  int cause) {
    const std::string message =
        join(op, ": ", path.string(), ": ", std::generic_category().message(cause));
    if (cause == ENOENT || cause == ENOTDIR) throw Error(message);
    throw FileUnavailable(message);
  }

  std::filesystem::path path_;
  int descriptor_ = -1;
  void* data_ = nullptr;
  std::size_t size_ = 0;
  timespec changed_at_{};
};

}  // namespace retape::detail
