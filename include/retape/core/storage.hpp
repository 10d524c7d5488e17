#pragma once

#include <cstddef>

#include "retape/core/allocator.hpp"

namespace retape::detail {

/// Owns one block of a device's memory, aligned to at least 64 bytes.
class Storage {
 public:
  Storage(CachingAllocator& allocator, std::size_t bytes, MemoryKind kind = MemoryKind::activation)
      : allocator_(&allocator),
        data_(allocator.allocate(bytes, kind)),
        bytes_(bytes),
        kind_(kind) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() { allocator_->free(data_, bytes_, kind_); }

  void* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }

  void count_as(MemoryKind kind) {
    if (kind == kind_) return;
    allocator_->recount(bytes_, kind_, kind);
    kind_ = kind;
  }

 private:
  CachingAllocator* allocator_;
  void* data_;
  std::size_t bytes_;
  MemoryKind kind_;
};

}  // namespace retape::detail
