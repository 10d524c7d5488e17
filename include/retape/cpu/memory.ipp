#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <new>

#include "retape/cpu/memory.hpp"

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

inline constexpr std::align_val_t block_alignment{64};

/// Huge pages spare a large block most of its page faults and TLB misses.
inline void* allocate_block(std::size_t bytes) {
  void* block = operator new(bytes, block_alignment, std::nothrow);
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = std::size_t{2} << 20U;
  void* first_page = block;
  if (block != nullptr && std::align(huge_page, huge_page, first_page, bytes) != nullptr) {
    madvise(first_page, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
#endif
  return block;
}

inline void* map_pages(std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
  madvise(pages, bytes, MADV_HUGEPAGE);
#endif
  return pages;
}

RETAPE_INLINE CachingAllocator& Memory::allocator() {
  // It is never destroyed, since tensors with static lifetime may outlive any other object.
  static auto* const instance =
      new CachingAllocator({.allocate = &allocate_block,
                            .free = [](void* block) { operator delete(block, block_alignment); },
                            .cache = cache_blocks,
                            .trim = &trim_heap,
                            .map = &map_pages,
                            .unmap = [](void* pages, std::size_t bytes) { munmap(pages, bytes); },
                            .page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE)),
                            .is_host = true});
  return *instance;
}

RETAPE_INLINE void Memory::upload(const void* host, void* device, std::size_t bytes) {
  if (bytes > 0 && !rehearsing()) std::memcpy(device, host, bytes);
}

RETAPE_INLINE std::shared_ptr<void> Memory::pin(std::size_t bytes) {
  return {operator new(bytes), [](void* block) { operator delete(block); }};
}

RETAPE_INLINE Download Memory::download_later(const void* device, std::size_t bytes) {
  return finished_download(device, rehearsing() ? 0 : bytes);
}

}  // namespace retape::detail::cpu
