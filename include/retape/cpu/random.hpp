#pragma once

#include <cstdint>

#include "retape/core/dtype.hpp"
#include "retape/core/math.hpp"
#include "retape/cpu/random_words.hpp"

namespace retape::detail::cpu {

/// Applies elements [first, first + count) of a mask to at most `chunk_size` values.
template <class T>
void apply_dropout(const DropoutMask& mask, Index first, Index count, const T* x, T* out) {
  using C = Wide<T>;
  RandomWords random;
  const std::uint32_t* words = random.generate(mask.draw, first, count);
  for_lanes(count, [=, threshold = mask.threshold, scale = static_cast<C>(mask.scale)](Index i) {
    out[i] = convert<T>(convert<C>(x[i]) * pick(words[i] >= threshold, scale, C{0}));
  });
}

struct Random {
  template <class Distribution, class T>
  static void sample(RandomDraw draw, Index total, T* out) {
    parallel_chunks(2 * total, [=](Index first, Index count) {
      RandomWords random;
      const std::uint32_t* words = random.generate(draw, first, count);
      for (Index i = 0; i < count; i += 2) {
        out[(first + i) / 2] = convert<T>(Distribution{}(words[i], words[i + 1]));
      }
    });
  }

  template <class T>
  static void integers(RandomDraw draw, Index low, Index high, Index count, T* out) {
    const auto start = static_cast<std::uint64_t>(low);
    const std::uint64_t range = static_cast<std::uint64_t>(high) - start;
    parallel_for(count, lanes, [=](Index i) {
      out[i] = static_cast<T>(start + random_below(draw, static_cast<std::uint64_t>(i), range));
    });
  }

  template <class T>
  static void dropout(const DropoutMask& mask, Index total, const T* x, T* out) {
    parallel_chunks(total, [=](Index first, Index count) {
      apply_dropout(mask, first, count, x + first, out + first);
    });
  }

  /// Drops whole rows of `width` elements; row r follows element r of the mask.
  template <class T>
  static void drop_rows(const DropoutMask& mask, Index rows, Index width, const T* x, T* out) {
    parallel_for(rows, width, [=](Index row) {
      Wide<T> factor = 1;
      apply_dropout(mask, row, 1, &factor, &factor);
      for_lanes(width, [=, start = row * width](Index i) {
        out[start + i] = convert<T>(convert<Wide<T>>(x[start + i]) * factor);
      });
    });
  }
};

}  // namespace retape::detail::cpu
