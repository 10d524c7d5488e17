// The CPU's random numbers and dropout.
#pragma once

#include <cstdint>

#include "retape/core/dtype.hpp"
#include "retape/core/philox.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu {

struct Random {
  template <class T>
  static void integers(RandomDraw draw, Index low, Index high, Index count, T* out) {
    const auto start = static_cast<std::uint64_t>(low);
    const std::uint64_t range = static_cast<std::uint64_t>(high) - start;
    parallel_for(count, lanes, [=](Index i) {
      out[i] = static_cast<T>(start + random_below(draw, static_cast<std::uint64_t>(i), range));
    });
  }

  template <class Distribution, class T>
  static void sample(RandomDraw draw, Index total, T* out);

  template <class T>
  static void dropout(const DropoutMask& mask, Index total, const T* x, T* out);

  template <class T>
  static void drop_rows(const DropoutMask& mask, Index rows, Index width, const T* x, T* out);
};

}  // namespace retape::detail::cpu

#ifndef RETAPE_COMPILED
#include "retape/cpu/random.ipp"
#endif
