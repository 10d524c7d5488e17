// Launches the kernels of random numbers and dropout.
#pragma once

#include "retape/cuda/walk.hpp"
#include "retape/kernels/random.cuh"

namespace retape::detail::gpu {

struct Random {
  template <class Distribution, class T>
  static void sample(RandomDraw draw, Index count, T* out) {
    launch_each("random", count, kernels::Sample<T, Distribution>{draw, out});
  }

  template <class T>
  static void integers(RandomDraw draw, Index low, Index high, Index count, T* out) {
    const auto start = static_cast<std::uint64_t>(low);
    launch_each(
        "randint", count,
        kernels::SampleIntegers<T>{draw, start, static_cast<std::uint64_t>(high) - start, out});
  }

  template <class T>
  static void dropout(const DropoutMask& mask, Index count, const T* x, T* out) {
    drop(mask, {count}, {1}, x, out);
  }

  template <class T>
  static void drop_rows(const DropoutMask& mask, Index rows, Index width, const T* x, T* out) {
    drop(mask, {rows, width}, {1, 0}, x, out);
  }

 private:
  template <class T>
  static void drop(const DropoutMask& mask, const Shape& shape, const Strides& through_mask,
                   const T* x, T* out) {
    const Strides strides = Layout::contiguous(shape).strides;
    launch_walk<lanes<T>>(
        "dropout", kernels::Dropout<T>{mask, x, out}, shape,
        {{{x, sizeof(T), strides}, {out, sizeof(T), strides}, {nullptr, 1, through_mask}}});
  }
};

}  // namespace retape::detail::gpu
