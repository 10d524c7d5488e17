// The associative operations that reductions are built from.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "retape/core/bits.hpp"

namespace retape::detail {

enum class Fold : std::uint8_t { sum, product, max, min };

/// The most terms that a kernel adds up in float, one after another or in a few lanes. The error of
/// such a sum grows with its length, so a longer one is blocked, or runs in double.
inline constexpr std::int64_t longest_plain_sum = 4096;

/// The type in which the blocks of a long sum are added.
template <class C>
using LongSum = std::conditional_t<std::is_floating_point_v<C>, double, C>;

template <Fold kind, class C>
struct Folder {
  static constexpr C identity = [] {
    using Limits = std::numeric_limits<C>;
    if (kind == Fold::max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    if (kind == Fold::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    return static_cast<C>(kind == Fold::product ? 1 : 0);
  }();

  RETAPE_HOST_DEVICE C operator()(C a, C b) const {
    if constexpr (kind == Fold::max)
      return larger(a, b);
    else if constexpr (kind == Fold::min)
      return smaller(a, b);
    else if constexpr (kind == Fold::product)
      return a * b;
    else
      return a + b;
  }
};

}  // namespace retape::detail
