// Which samples each step takes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include <retape/retape.hpp>

#include "options.hpp"

namespace trainer {

/// Cuts `samples` into runs of `size`. The last may be shorter.
inline std::vector<std::span<const Index>> chunks(std::span<const Index> samples, Index size) {
  std::vector<std::span<const Index>> runs;
  while (!samples.empty()) {
    runs.push_back(samples.first(std::min(std::ssize(samples), size)));
    samples = samples.subspan(runs.back().size());
  }
  return runs;
}

class Plan {
 public:
  Plan(Index samples, const Options& options) : samples_(samples), options_(options) {}

  Index samples_per_step() const { return options_.batch_size * options_.accum_steps; }
  Index steps_per_epoch() const { return (samples_ - 1) / samples_per_step() + 1; }

  Index total_steps() const {
    if (!options_.epochs) return options_.max_steps.value_or(steps_per_epoch());
    const Index steps = *options_.epochs * steps_per_epoch();
    return std::min(steps, options_.max_steps.value_or(steps));
  }

  /// Depends on the seed and the epoch alone: not on the model, dropout or the batch size.
  std::vector<Index> order(Index epoch) const {
    if (options_.no_shuffle) return rt::arange(samples_).to_vector();
    rt::Generator generator(options_.seed, shuffle_stream);
    generator.discard(epoch);
    return rt::randperm(samples_, &generator).to_vector();
  }

 private:
  static constexpr std::uint64_t shuffle_stream = ~std::uint64_t{0};
  Index samples_;
  Options options_;
};

}  // namespace trainer
