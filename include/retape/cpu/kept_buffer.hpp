// Memory that a thread keeps between kernels, so that it allocates only when the shapes grow.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

#include "retape/core/shape.hpp"

namespace retape::detail::cpu {

class KeptBuffer {
 public:
  /// Room for `count` elements, aligned to a cache line. The bytes stay unless it has to grow.
  template <class T>
  T* room(Index count) {
    const auto bytes = static_cast<std::size_t>(count) * sizeof(T);
    if (bytes > bytes_) [[unlikely]] {
      grow(bytes);
    }
    return static_cast<T*>(memory_.get());
  }

 private:
  static constexpr std::align_val_t alignment{64};

  struct Free {
    void operator()(void* memory) const { operator delete(memory, alignment); }
  };

  [[gnu::noinline]] void grow(std::size_t bytes) {
    memory_.reset(operator new(bytes, alignment));
    bytes_ = bytes;
  }

  std::unique_ptr<void, Free> memory_;
  std::size_t bytes_ = 0;
};

}  // namespace retape::detail::cpu
