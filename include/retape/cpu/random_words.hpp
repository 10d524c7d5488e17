// Philox, as in core/philox.hpp, for many blocks at once, and the dropout masks that it gives.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "retape/core/dtype.hpp"
#include "retape/core/math.hpp"
#include "retape/core/philox.hpp"
#include "retape/cpu/conversion.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// Words of a draw: up to `chunk_size` consecutive ones, or those of several short rows.
class RandomWords {
 public:
  const std::uint32_t* generate(RandomDraw draw, Index first, Index count) {
    const Index blocks = ceil_div(first % 4 + count, 4);
    number_blocks(0, first / 4, blocks);
    run(draw, blocks);
    return words_.data() + first % 4;
  }

  /// Calls `use(row, words)` for each row of at most `chunk_size` words. Row r starts at word
  /// `first + r * row_stride`. A row's words may be read up to a multiple of `lanes`.
  template <class Use>
  [[gnu::always_inline]] void for_rows(RandomDraw draw, Index first, Index row_stride, Index rows,
                                       Index columns, const Use& use) {
    const bool aligned = first % 4 == 0 && row_stride % 4 == 0;
    const Index each = ceil_div(columns + (aligned ? 0 : 3), 4);
    const Index together = most_blocks / each;
    for (Index done = 0; done < rows; done += together, first += together * row_stride) {
      const Index count = std::min(together, rows - done);
      for (Index k = 0; k < count; ++k) number_blocks(k * each, (first + k * row_stride) / 4, each);
      run(draw, count * each);
      for (Index k = 0; k < count; ++k) {
        use(done + k, words_.data() + 4 * k * each + (first + k * row_stride) % 4);
      }
    }
  }

 private:
  using Lanes = Vector<std::uint64_t>;
  static constexpr Index width = vector_size<std::uint64_t>;

  static constexpr Index most_blocks = chunk_size / 4 + 1;

  /// Chooses `count` consecutive blocks of the draw, from place `at` on.
  void number_blocks(Index at, Index first, Index count) {
    static constexpr std::array<std::uint64_t, 8> counting{0, 1, 2, 3, 4, 5, 6, 7};
    Lanes block = load_vector(counting.data()) + static_cast<std::uint64_t>(first);
    for (Index done = 0; done < count; done += width, block += width) {
      store_vector(block, blocks_.data() + at + done);
    }
  }

  [[gnu::noinline]] void run(RandomDraw draw, Index count) {
    static_assert(std::endian::native == std::endian::little);
    store_vector(Lanes{}, blocks_.data() + count);
    store_vector(Lanes{}, blocks_.data() + count + width);
    // Two sets of blocks, so that one hides the latency of the other's multiplications.
    for (Index done = 0; done < count; done += 2 * width) {
      Blocks early(load_vector(blocks_.data() + done), draw.call);
      Blocks late(load_vector(blocks_.data() + done + width), draw.call);
      Lanes low_key = Lanes{} + draw.key;
      Lanes high_key = low_key >> 32U;
#pragma GCC unroll 10
      for (std::uint32_t round = 0; round < philox_rounds; ++round) {
        early.mix(low_key, high_key);
        late.mix(low_key, high_key);
        low_key += philox_first_increment;
        high_key += philox_second_increment;
      }
      early.store(words_.data() + 4 * done);
      late.store(words_.data() + 4 * (done + width));
    }
  }

  /// A word is the low half of its lane. The high half may hold anything.
  struct Blocks {
    Lanes a, b, c, d;

    Blocks(Lanes block, std::uint64_t call)
        : a(block), b(block >> 32U), c(Lanes{} + call), d(c >> 32U) {}

    [[gnu::always_inline]] void mix(Lanes low_key, Lanes high_key) {
      const Lanes first = multiply_low_halves(a, Lanes{} + philox_first_factor);
      const Lanes second = multiply_low_halves(c, Lanes{} + philox_second_factor);
      a = (second >> 32U) ^ b ^ low_key;
      b = second;
      c = (first >> 32U) ^ d ^ high_key;
      d = first;
    }

    [[gnu::always_inline]] void store(std::uint32_t* words) const {
      const Lanes front = (a & 0xFFFFFFFFU) | b << 32U;
      const Lanes back = (c & 0xFFFFFFFFU) | d << 32U;
      using Words = Vector<std::uint32_t>;
      store_vector(bit_cast<Words>(interleave<std::uint64_t, 0>(front, back)), words);
      store_vector(bit_cast<Words>(interleave<std::uint64_t, 1>(front, back)), words + 2 * width);
    }
  };

  alignas(64) std::array<std::uint64_t, most_blocks + 2 * width> blocks_;
  alignas(64) std::array<std::uint32_t, 4 * (most_blocks + 2 * width) + lanes> words_;
};

/// The factors of a mask for one vector's words: 0, or the mask's scale.
template <class C>
[[gnu::always_inline]] inline Vector<C> dropout_factors(const std::uint32_t* words,
                                                        std::uint32_t threshold, C scale) {
  if constexpr (std::same_as<C, float>) {
    return load_vector(words) >= threshold ? Vector<C>{} + scale : Vector<C>{};
  } else {
    Vector<C> factors{};
    for (Index i = 0; i < vector_size<C>; ++i) factors[i] = words[i] >= threshold ? scale : 0;
    return factors;
  }
}

/// Applies elements [first, first + count) of a mask to at most `chunk_size` values.
template <class T>
void apply_dropout(const DropoutMask& mask, Index first, Index count, const T* x, T* out) {
  using C = Wide<T>;
  RandomWords random;
  const std::uint32_t* words = random.generate(mask.draw, first, count);
  for_vectors<C>(count, [=, threshold = mask.threshold, scale = static_cast<C>(mask.scale)](
                            Index i, Index left) {
    store_rounded(load_wide(x + i, left) * dropout_factors(words + i, threshold, scale), left,
                  out + i);
  });
}

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
