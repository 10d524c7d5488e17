#pragma once

#include <algorithm>
#include <numbers>

#include "retape/ops/rotary.hpp"

namespace retape::detail {

/// Llama 3 slows the pairs that turn less than `low_freq_factor` times in the original context,
/// keeps those that turn more than `high_freq_factor` times, and blends those between.
inline float llama3_frequency(float frequency, const RotaryOptions& options) {
  const double turns = static_cast<double>(options.original_max_position_embeddings) * frequency /
                       (2 * std::numbers::pi);
  const double kept = std::clamp(
      (turns - options.low_freq_factor) / (options.high_freq_factor - options.low_freq_factor), 0.0,
      1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / options.factor));
}

RETAPE_INLINE std::vector<float> rotary_frequencies(Index width, const RotaryOptions& options) {
  constexpr std::string_view op = "rotary_table";
  require(width >= 0 && width % 2 == 0, op, "the width must be even, but it is ", width);
  require(options.theta > 0 && options.factor > 0, op, "theta is ", options.theta, " and factor ",
          options.factor, ", but both must be above 0");
  require(options.scaling != RotaryScaling::none || options.factor == 1, op,
          "a factor needs a scaling");
  require(options.scaling != RotaryScaling::llama3 ||
              options.high_freq_factor > options.low_freq_factor,
          op, "high_freq_factor must be above low_freq_factor");
  std::vector<float> frequencies(width / 2);
  for (Index pair = 0; pair < width / 2; ++pair) {
    const float exponent = static_cast<float>(2 * pair) / static_cast<float>(width);
    const float plain = 1 / std::pow(static_cast<float>(options.theta), exponent);
    frequencies[pair] = options.scaling == RotaryScaling::llama3
                            ? llama3_frequency(plain, options)
                            : plain / static_cast<float>(options.factor);
  }
  return frequencies;
}

RETAPE_INLINE void check_rotary(const Shape& x, const Shape& table, bool table_requires_grad) {
  const int axes = table.rank() - 1;
  require(
      axes >= 0 && x.rank() >= axes + 2 && x[-1] == table[-1] && x[-1] % 2 == 0 &&
          x.slice(x.rank() - 2 - axes, x.rank() - 2) == table.slice(0, axes),
      "rotary", "an input of shape ", x, " does not fit a table of ", table,
      "; they must be [..., tokens, heads, width] and [..., tokens, width], with an even width");
  require(!table_requires_grad, "rotary", "the table must need no gradient");
}

}  // namespace retape::detail
