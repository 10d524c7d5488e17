// The part of the CPU's backend that holds and moves elements, and runs users' loops. Unlike the
// rest of that backend, nvcc may compile it.
#pragma once

#include <algorithm>

#include "retape/core/device.hpp"
#include "retape/cpu/cells.hpp"
#include "retape/cpu/copy.hpp"
#include "retape/cpu/digests.hpp"
#include "retape/cpu/memory.hpp"

namespace retape::detail {

template <>
struct StorageBackend<Cpu> : cpu::Cells, cpu::Copying, cpu::Digests, cpu::Memory {
  template <class T>
  static bool has_nan(const T* x, Index count) {
    return std::any_of(x, x + count, [](T value) { return is_nan(convert<Wide<T>>(value)); });
  }
};

}  // namespace retape::detail
