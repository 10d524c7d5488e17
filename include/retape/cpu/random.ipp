#pragma once

#include "retape/core/distributions.hpp"
#include "retape/core/instances.hpp"
#include "retape/cpu/random.hpp"
#include "retape/cpu/random_words.hpp"

namespace retape::detail::cpu {

template <class Distribution, class T>
void Random::sample(RandomDraw draw, Index total, T* out) {
  parallel_chunks(2 * total, [=](Index first, Index count) {
    RandomWords random;
    const std::uint32_t* words = random.generate(draw, first, count);
    for (Index i = 0; i < count; i += 2) {
      out[(first + i) / 2] = convert<T>(Distribution{}(words[i], words[i + 1]));
    }
  });
}

template <class T>
void Random::dropout(const DropoutMask& mask, Index total, const T* x, T* out) {
  parallel_chunks(total, [=](Index first, Index count) {
    apply_dropout(mask, first, count, x + first, out + first);
  });
}

template <class T>
void Random::drop_rows(const DropoutMask& mask, Index rows, Index width, const T* x, T* out) {
  parallel_for(rows, width, [=](Index row) {
    Wide<T> factor = 1;
    apply_dropout(mask, row, 1, &factor, &factor);
    for_lanes(width, [=, start = row * width](Index i) {
      out[start + i] = convert<T>(convert<Wide<T>>(x[start + i]) * factor);
    });
  });
}

#ifdef RETAPE_COMPILED
#define RETAPE_RANDOM_KERNELS(MARK, T) \
  MARK(Random::sample<Uniform<T>, T>)  \
  MARK(Random::sample<Normal, T>)      \
  MARK(Random::dropout<T>)             \
  MARK(Random::drop_rows<T>)
RETAPE_FOR_FLOATING_TYPES(RETAPE_RANDOM_KERNELS, RETAPE_INSTANTIATE)
#endif

}  // namespace retape::detail::cpu
