#pragma once

#include <algorithm>
#include <cstdint>

#include "retape/core/error.hpp"
#include "retape/core/philox.hpp"

namespace retape {

/// A counter-based source of randomness: each random op takes one draw, whatever its size.
class Generator {
 public:
  /// Generators with one seed and different streams (say, one per rank) are independent.
  explicit Generator(std::uint64_t seed = 0, std::uint64_t stream = 0)
      : seed_(seed), stream_(stream) {}

  /// The next draw, for one random op.
  RandomDraw draw() {
    const detail::PhiloxBlock key = detail::philox({.key = seed_, .call = stream_}, 0);
    return {.key = (std::uint64_t{key.a} << 32U) | key.b, .call = draws_++};
  }

  /// Skips ahead. A seed, a stream and a number of draws are the whole state.
  void discard(std::uint64_t draws) { draws_ += draws; }

  std::uint64_t seed() const { return seed_; }
  std::uint64_t stream() const { return stream_; }
  std::uint64_t draws() const { return draws_; }

  friend bool operator==(const Generator&, const Generator&) = default;

 private:
  std::uint64_t seed_;
  std::uint64_t stream_;
  std::uint64_t draws_ = 0;
};

/// The calling thread's generator, which random ops use unless given another. It starts at seed 0.
inline Generator& default_generator() {
  thread_local Generator generator;
  return generator;
}

/// Restarts the default generator. Its stream stays, so ranks keep drawing different numbers.
inline void manual_seed(std::uint64_t seed) {
  default_generator() = Generator(seed, default_generator().stream());
}

namespace detail {

inline RandomDraw draw_from(Generator* generator) {
  return (generator != nullptr ? *generator : default_generator()).draw();
}

inline void check_probability(double p, std::string_view op) {
  require(p >= 0 && p <= 1, op, "the probability must lie in [0, 1], but it is ", p);
}

/// A mask that drops with probability `p`. One that drops nothing takes no draw.
inline DropoutMask draw_dropout_mask(double p, Generator* generator, std::string_view op) {
  check_probability(p, op);
  if (p == 0) return {};
  return {.draw = draw_from(generator),
          .threshold = static_cast<std::uint32_t>(std::clamp(p * 0x1p32, 1.0, 0x1p32 - 1)),
          .scale = p < 1 ? 1 / (1 - p) : 0};
}

}  // namespace detail
}  // namespace retape
