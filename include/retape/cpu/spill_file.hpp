// The file that a CPU offloads to. It has no name, so nobody else can open it, and the system
// deletes it however the process ends. Reads and writes bypass the page cache, which would be
// memory again.
#pragma once

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "retape/core/background_copies.hpp"
#include "retape/core/bytes.hpp"
#include "retape/core/error.hpp"

namespace retape::detail::cpu {

class SpillFile : public std::enable_shared_from_this<SpillFile> {
 public:
  explicit SpillFile(std::string folder) : folder_(std::move(folder)) {
    struct statfs system{};
    check(statfs(folder_.c_str(), &system) == 0, "open it");
    require(
        system.f_type != TMPFS_MAGIC && system.f_type != RAMFS_MAGIC, subject(),
        "it is itself in RAM, so offloading there would save nothing; choose a folder on a disk");
    descriptor_ = open(folder_.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (descriptor_ < 0 && errno == EOPNOTSUPP) {  // as on NFS
      std::string name = folder_ + "/.retape-spill-XXXXXX";
      descriptor_ = mkostemp(name.data(), O_CLOEXEC);
      if (descriptor_ >= 0) unlink(name.c_str());
    }
    check(descriptor_ >= 0, "write in it");
    is_direct_ = fcntl(descriptor_, F_SETFL, O_DIRECT) == 0;
  }
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile() { close(descriptor_); }

  /// Takes the disk's space for a file of that size.
  void reserve(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    grow_to(bytes);
  }

  std::shared_ptr<WritablePlace> place_for(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const std::size_t size = whole_sectors(bytes);
    const auto gap = gaps_.lower_bound(size);
    if (gap != gaps_.end() && gap->first <= 2 * size) {
      const auto [length, start] = *gap;
      gaps_.erase(gap);
      return std::make_shared<Extent>(shared_from_this(), start, length, bytes);
    }
    grow_to(used_ + size);
    return std::make_shared<Extent>(shared_from_this(), std::exchange(used_, used_ + size), size,
                                    bytes);
  }

 private:
  static constexpr std::size_t sector =
      4096;  ///< direct transfers are aligned to it in all respects

  struct alignas(sector) Sector {
    std::byte bytes[sector];  // NOLINT(*-avoid-c-arrays)
  };

  class Extent final : public WritablePlace {
   public:
    Extent(std::shared_ptr<SpillFile> file, std::size_t start, std::size_t length,
           std::size_t bytes)
        : file_(std::move(file)), start_(start), length_(length), bytes_(bytes) {}
    Extent(const Extent&) = delete;
    Extent& operator=(const Extent&) = delete;
    ~Extent() override {
      const std::scoped_lock lock(file_->mutex_);
      file_->gaps_.emplace(length_, start_);
    }

    std::unique_ptr<Transfer> load(void* block) override {
      return file_->reads_.start([this, block] { file_->copy(false, block, bytes_, start_); });
    }

    std::unique_ptr<Transfer> store(const void* block) override {
      return file_->writes_.start(
          [this, block] { file_->copy(true, const_cast<void*>(block), bytes_, start_); });
    }

   private:
    std::shared_ptr<SpillFile> file_;
    std::size_t start_;
    std::size_t length_;
    std::size_t bytes_;
  };

  static std::size_t whole_sectors(std::size_t bytes) {
    return (bytes + sector - 1) / sector * sector;
  }

  std::string subject() const { return "spill folder " + folder_; }

  void check(bool succeeded, std::string_view action) const {
    if (succeeded) return;
    const std::string cause = std::generic_category().message(errno);
    fail(subject(), "cannot ", action, ": ", cause);
  }

  void grow_to(std::size_t bytes) {
    if (bytes <= reserved_) return;
    // The caller's thread does not block SIGXFSZ.
    const auto grow = [&] {
      const bool grown = fallocate(descriptor_, 0, 0, static_cast<off_t>(bytes)) == 0;
      if (grown || errno == EOPNOTSUPP) return;
      const std::string cause = std::generic_category().message(errno);
      // A failed call may keep what it got, and the disk may be needed for a save.
      [[maybe_unused]] const int ignored = ftruncate(descriptor_, static_cast<off_t>(reserved_));
      fail(subject(), "it has no room for ", readable_bytes(bytes), ": ", cause);
    };
    writes_.start(grow)->wait();
    reserved_ = bytes;
  }

  /// What is not aligned goes through a buffer. Under a limit, that is only the end of a block.
  void copy(bool writes, void* block, std::size_t bytes, std::size_t start) const {
    auto* const memory = static_cast<std::byte*>(block);
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(block) % sector == 0;
    std::size_t done = is_aligned ? bytes / sector * sector : 0;
    copy_sectors(writes, memory, done, start);
    std::vector<Sector> buffer(std::min<std::size_t>(whole_sectors(bytes - done) / sector, 256));
    for (std::size_t count = 0; done < bytes; done += count) {
      count = std::min(bytes - done, buffer.size() * sector);
      if (writes) std::memcpy(buffer.data(), memory + done, count);
      copy_sectors(writes, reinterpret_cast<std::byte*>(buffer.data()), whole_sectors(count),
                   start + done);
      if (!writes) std::memcpy(memory + done, buffer.data(), count);
    }
    if (is_direct_) return;
    check(!writes || fdatasync(descriptor_) == 0, "write to its file");
    posix_fadvise(descriptor_, static_cast<off_t>(start), static_cast<off_t>(whole_sectors(bytes)),
                  POSIX_FADV_DONTNEED);
  }

  void copy_sectors(bool writes, std::byte* memory, std::size_t bytes, std::size_t start) const {
    for (std::size_t done = 0; done < bytes;) {
      const auto at = static_cast<off_t>(start + done);
      const ssize_t count = writes ? pwrite(descriptor_, memory + done, bytes - done, at)
                                   : pread(descriptor_, memory + done, bytes - done, at);
      if (count == 0) errno = EIO;
      check(count > 0, writes ? "write to its file" : "read its file");
      done += static_cast<std::size_t>(count);
    }
  }

  std::string folder_;
  int descriptor_ = -1;
  bool is_direct_ = false;
  std::mutex mutex_;
  std::multimap<std::size_t, std::size_t> gaps_;  // starts by length
  std::size_t used_ = 0;
  std::size_t reserved_ = 0;
  BackgroundCopies reads_;
  BackgroundCopies writes_;
};

}  // namespace retape::detail::cpu
