// Philox, as in core/philox.hpp, for many blocks at once, and the dropout masks that it gives.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "retape/core/dtype.hpp"
#include "retape/core/math.hpp"
#include "retape/core/philox.hpp"
#include "retape/cpu/threads.hpp"
#include "retape/cpu/vector.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// Up to `chunk_size` consecutive words of a draw.
class RandomWords {
 public:
  [[gnu::noinline]] const std::uint32_t* generate(RandomDraw draw, Index first, Index count) {
    static_assert(std::endian::native == std::endian::little);
    static constexpr std::array<std::uint64_t, 8> counting{0, 1, 2, 3, 4, 5, 6, 7};
    Lanes block = load_vector(counting.data()) + static_cast<std::uint64_t>(first / 4);
    // Two sets of blocks, so that one hides the latency of the other's multiplications.
    for (Index done = 0; done < first % 4 + count; done += 8 * width, block += 2 * width) {
      Blocks early(block, draw.call);
      Blocks late(block + width, draw.call);
      Lanes low_key = Lanes{} + draw.key;
      Lanes high_key = low_key >> 32U;
#pragma GCC unroll 2
      for (std::uint32_t round = 0; round < philox_rounds; ++round) {
        early.mix(low_key, high_key);
        late.mix(low_key, high_key);
        low_key += philox_first_increment;
        high_key += philox_second_increment;
      }
      early.store(words_.data() + done);
      late.store(words_.data() + done + 4 * width);
    }
    return words_.data() + first % 4;
  }

 private:
  using Lanes = Vector<std::uint64_t>;
  static constexpr Index width = vector_size<std::uint64_t>;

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

  alignas(64) std::array<std::uint32_t, chunk_size + 8 * width> words_;
};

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

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
