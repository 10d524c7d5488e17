// Memory that a thread keeps between kernels, so that it allocates only when the shapes grow.
#pragma once

#include <cstddef>
#include <new>
#include <utility>

#include "retape/core/shape.hpp"

namespace retape::detail::cpu {

/// A buffer must be `thread_local`. It has no destructor, since a static object's may still run a
/// kernel after this thread's have run. Its memory is freed with those, and allocated anew if so.
class KeptBuffer {
 public:
  /// Room for `count` elements, aligned to a cache line. The bytes stay unless it has to grow.
  template <class T>
  T* room(Index count) {
    const auto bytes = static_cast<std::size_t>(count) * sizeof(T);
    if (bytes > bytes_) [[unlikely]] {
      grow(bytes);
    }
    return static_cast<T*>(memory_);
  }

 private:
  static constexpr std::align_val_t alignment{64};
  static inline thread_local KeptBuffer* first_of_thread = nullptr;

  struct FreeAll {
    ~FreeAll() {
      while (KeptBuffer* buffer = first_of_thread) {
        first_of_thread = buffer->next_;
        operator delete(buffer->memory_, alignment);
        *buffer = KeptBuffer();
      }
    }
  };

  [[gnu::noinline]] void grow(std::size_t bytes) {
    thread_local const FreeAll at_thread_exit;
    void* const larger = operator new(bytes, alignment);
    if (memory_ == nullptr) next_ = std::exchange(first_of_thread, this);
    operator delete(std::exchange(memory_, larger), alignment);
    bytes_ = bytes;
  }

  void* memory_ = nullptr;
  std::size_t bytes_ = 0;
  KeptBuffer* next_ = nullptr;
};

}  // namespace retape::detail::cpu
