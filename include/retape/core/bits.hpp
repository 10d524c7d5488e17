// Bit operations that both the host and a GPU can call.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "retape/core/macros.hpp"
#include "retape/core/symbolic.hpp"

namespace retape::detail {

template <class To, class From>
RETAPE_HOST_DEVICE constexpr To bit_cast(From value) {
  return __builtin_bit_cast(To, value);
}

/// `condition ? a : b` through bit masks. Below AVX-512, compilers do not vectorise `?:` on floats.
template <class T>
RETAPE_HOST_DEVICE constexpr T pick(bool condition, T a, T b) {
#ifdef __CUDA_ARCH__
  return condition ? a : b;
#else
  if constexpr (sizeof(T) >= 4 && !Symbolic<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    const Bits mask = Bits{0} - static_cast<Bits>(condition);
    return bit_cast<T>((bit_cast<Bits>(a) & mask) | (bit_cast<Bits>(b) & ~mask));
  } else {
    return condition ? a : b;
  }
#endif
}

template <class T>
RETAPE_HOST_DEVICE constexpr bool is_nan(T x) {
  if constexpr (std::floating_point<T> || Symbolic<T>) {
    return x != x;  // NOLINT(misc-redundant-expression): kernels have no __builtin_isnan
  } else {
    return false;
  }
}

/// The larger of two values, or NaN if either is.
template <class T>
RETAPE_HOST_DEVICE constexpr T larger(T a, T b) {
  return pick(is_nan(a), a, pick(a > b, a, b));
}

/// The smaller of two values, or NaN if either is.
template <class T>
RETAPE_HOST_DEVICE constexpr T smaller(T a, T b) {
  return pick(is_nan(a), a, pick(a < b, a, b));
}

}  // namespace retape::detail
