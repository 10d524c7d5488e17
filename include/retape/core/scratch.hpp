// Temporary memory for the kernels of ops, on either device.
#pragma once

#include <cstddef>
#include <type_traits>

#include "retape/core/device.hpp"
#include "retape/core/shape.hpp"
#include "retape/core/storage.hpp"

namespace retape {

namespace detail {

/// Each backend specialises this, since its own kernels need scratch before it is complete.
template <DeviceTag Device>
CachingAllocator& scratch_allocator() {
  return StorageBackend<Device>::allocator();
}

/// The size of `count` elements. It throws if the count is negative or absurd.
std::size_t scratch_bytes(Index count, std::size_t element_bytes);

}  // namespace detail

/// A type that needs no constructor to live in scratch memory, whose alignment is 64 bytes.
template <class T>
concept ScratchElement = std::is_trivially_copyable_v<T> && alignof(T) <= 64;

/// Uninitialised elements in a device's memory, which memory budgets count. On a GPU it may go out
/// of scope as soon as the last kernel that uses it has been launched.
template <ScratchElement T, DeviceTag Device = Cpu>
class Scratch {
 public:
  explicit Scratch(Index count)
      : storage_(detail::scratch_allocator<Device>(), detail::scratch_bytes(count, sizeof(T))) {}

  T* data() const { return static_cast<T*>(storage_.data()); }

 private:
  detail::Storage storage_;
};

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/core/scratch.ipp"
#endif
