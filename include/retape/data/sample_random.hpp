// Random numbers that depend only on a seed, an epoch and a sample.
#pragma once

#include <cstdint>

#include "retape/core/distributions.hpp"
#include "retape/core/error.hpp"
#include "retape/core/philox.hpp"
#include "retape/core/shape.hpp"

namespace retape::data {

/// The random numbers of one sample in one epoch, for augmenting or masking it. They depend on no
/// batch, worker or rank, and there is no state to save.
class SampleRandom {
 public:
  SampleRandom(std::uint64_t seed, Index epoch, Index sample) {
    // Generators derive their keys from block 0.
    const detail::PhiloxBlock key =
        detail::philox({.key = seed, .call = static_cast<std::uint64_t>(epoch)}, 1);
    draw_ = RandomDraw{.key = (std::uint64_t{key.a} << 32U) | key.b,
                       .call = static_cast<std::uint64_t>(sample)};
  }

  /// Returns a uniform number in [low, high).
  double uniform(double low = 0, double high = 1) {
    const detail::PhiloxBlock words = detail::philox(draw_, block_++);
    return low + (high - low) * detail::Uniform<double>{}(words.a, words.b);
  }

  /// Returns a uniform integer in [0, bound).
  Index below(Index bound) {
    require(bound > 0, "SampleRandom", "the bound must be positive, but it is ", bound);
    return static_cast<Index>(
        detail::random_below(draw_, block_++, static_cast<std::uint64_t>(bound)));
  }

 private:
  RandomDraw draw_;
  std::uint64_t block_ = 0;
};

}  // namespace retape::data
