// The host's allocator, and transfers within the host.
#pragma once

#include <cstddef>

#include "retape/core/scratch.hpp"

namespace retape::detail {

namespace cpu {

struct Memory {
  static CachingAllocator& allocator();
  static void upload(const void* host, void* device, std::size_t bytes);
  static void download(const void* device, void* host, std::size_t bytes) {
    upload(device, host, bytes);
  }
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
