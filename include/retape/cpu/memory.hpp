#pragma once

#include <cstring>
#include <new>

#include "retape/core/storage.hpp"
#include "retape/cpu/simd.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace retape::detail::cpu {

/// glibc keeps the pages of blocks that were freed in the middle of its heap.
inline void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

struct Memory {
  static CachingAllocator& allocator() {
    static constexpr std::align_val_t alignment{64};
    // Never destroyed: tensors with static lifetime may outlive any other object.
    static auto* const instance = new CachingAllocator(
        {.allocate = [](std::size_t bytes) { return operator new(bytes, alignment, std::nothrow); },
         .free = [](void* block) { operator delete(block, alignment); },
         .cache = cache_blocks,
         .trim = &trim_heap});
    return *instance;
  }

  static void upload(const void* host, void* device, std::size_t bytes) {
    if (bytes > 0 && !rehearsing()) std::memcpy(device, host, bytes);
  }

  static void download(const void* device, void* host, std::size_t bytes) {
    upload(device, host, bytes);
  }
};

/// A kernel's uninitialised temporary.
template <class T>
class Scratch {
 public:
  explicit Scratch(Index count)
      : storage_(Memory::allocator(), static_cast<std::size_t>(count) * sizeof(T)) {}

  T* data() const { return static_cast<T*>(storage_.data()); }

 private:
  Storage storage_;
};

}  // namespace retape::detail::cpu
