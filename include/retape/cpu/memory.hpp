// The host's allocator, and transfers within the host.
#pragma once

#include <cstddef>
#include <memory>

#include "retape/core/download.hpp"
#include "retape/core/scratch.hpp"

namespace retape::detail {

namespace cpu {

struct Memory {
  static CachingAllocator& allocator();
  static void upload(const void* host, void* device, std::size_t bytes);
  static void download(const void* device, void* host, std::size_t bytes) {
    upload(device, host, bytes);
  }

  static std::shared_ptr<void> pin(std::size_t bytes);
  static void upload_pinned(const std::shared_ptr<const void>& pinned, void* device,
                            std::size_t bytes) {
    upload(pinned.get(), device, bytes);
  }
  static Download download_later(const void* device, std::size_t bytes);
};

}  // namespace cpu

template <>
inline CachingAllocator& scratch_allocator<Cpu>() {
  return cpu::Memory::allocator();
}

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/cpu/memory.ipp"
#endif
