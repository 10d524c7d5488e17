// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"). Any word of a draw
// can be computed on its own, so masks are regenerated instead of stored, on any device.
#pragma once

#include <cstdint>

#include "retape/core/macros.hpp"

namespace retape {

/// Names one call's endless sequence of random words. An op that holds one gets the same numbers at
/// every replay from `Generator(key, call)`.
struct RandomDraw {
  std::uint64_t key = 0;
  std::uint64_t call = 0;
};

namespace detail {

inline constexpr std::uint32_t philox_rounds = 10;
inline constexpr std::uint64_t philox_first_factor = 0xD2511F53U;
inline constexpr std::uint64_t philox_second_factor = 0xCD9E8D57U;
inline constexpr std::uint32_t philox_first_increment = 0x9E3779B9U;
inline constexpr std::uint32_t philox_second_increment = 0xBB67AE85U;

struct PhiloxBlock {
  std::uint32_t a, b, c, d;
};

/// Words 4 * block to 4 * block + 3 of a draw.
RETAPE_HOST_DEVICE constexpr PhiloxBlock philox(RandomDraw draw, std::uint64_t block) {
  constexpr auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
  constexpr auto high = [](std::uint64_t word) { return static_cast<std::uint32_t>(word >> 32U); };
  PhiloxBlock state{low(block), high(block), low(draw.call), high(draw.call)};
#if !defined(__CUDACC__)
#pragma GCC unroll 10
#endif
  for (std::uint32_t round = 0; round < philox_rounds; ++round) {
    const std::uint64_t first = philox_first_factor * state.a;
    const std::uint64_t second = philox_second_factor * state.c;
    state = {high(second) ^ state.b ^ (low(draw.key) + round * philox_first_increment), low(second),
             high(first) ^ state.d ^ (high(draw.key) + round * philox_second_increment),
             low(first)};
  }
  return state;
}

/// An integer below `bound`, from one block. Its bias is under bound / 2^64.
RETAPE_HOST_DEVICE constexpr std::uint64_t random_below(RandomDraw draw, std::uint64_t block,
                                                        std::uint64_t bound) {
  const PhiloxBlock words = philox(draw, block);
  return ((std::uint64_t{words.a} << 32U) | words.b) % bound;
}

/// Dropout: element i survives, multiplied by `scale`, if word i of the draw reaches `threshold`.
struct DropoutMask {
  RandomDraw draw;
  std::uint32_t threshold = 0;
  double scale = 1;

  bool drops() const { return threshold > 0; }
};

}  // namespace detail
}  // namespace retape
