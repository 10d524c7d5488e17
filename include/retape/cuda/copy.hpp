// Launches the kernels that fill, copy and convert strided tensors.
#pragma once

#include <algorithm>
#include <array>

#include "retape/cuda/memory.hpp"
#include "retape/cuda/walk.hpp"
#include "retape/kernels/copy.cuh"

namespace retape::detail::gpu {

struct Copying {
  template <class T>
  static void fill(const Strided<T>& target, T value) {
    const Shape& shape = target.layout.shape;
    using Bytes = std::array<char, sizeof(T)>;
    if (bit_cast<Bytes>(value) == Bytes{} && target.layout.is_contiguous()) {
      return clear(first_of(target), static_cast<std::size_t>(shape.numel()) * sizeof(T));
    }
    launch_walk<lanes<T>>("fill", kernels::Fill<T>{first_of(target), value}, shape,
                          {operand(target)});
  }

  template <class From, class To>
  static void copy(const Strided<const From>& from, const Strided<To>& to) {
    transfer<false>(from, to);
  }

  template <class From, class To>
  static void add(const Strided<const From>& from, const Strided<To>& to) {
    transfer<true>(from, to);
  }

  template <class T, class Counter>
  static void sequence(Index count, Counter start, Counter step, T* out) {
    launch_each("arange", count, kernels::Sequence<T, Counter>{start, step, out});
  }

 private:
  template <bool add, class From, class To>
  static void transfer(const Strided<const From>& from, const Strided<To>& to) {
    launch_walk<std::min(lanes<From>, lanes<To>)>(
        "copy", kernels::Transfer<add, From, To>{first_of(from), first_of(to)}, to.layout.shape,
        {operand(from), operand(to)});
  }
};

}  // namespace retape::detail::gpu
