// The checksum of a data set that states none of its own.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <vector>

#include "retape/autograd/tape/budget_hooks.hpp"
#include "retape/train/task.hpp"

namespace retape::detail::training {

/// Reading every sample could cost as much as an epoch, so it reads 16 batches that are spread
/// evenly over the set. They do not depend on any option, and cover a set of up to 512 samples.
inline std::uint32_t data_checksum(const AnyDataset& set, std::string_view name) {
  if (set.checksum) return *set.checksum;
  const OutsideBudget not_a_step;
  constexpr Index batch_size = 32;
  const Index batches = std::min<Index>(16, (set.size + batch_size - 1) / batch_size);
  const auto add_batch = [&](Index number, std::uint32_t sum) {
    std::vector<Index> samples(std::min(batch_size, set.size));
    const Index first = number * (set.size - std::ssize(samples)) / std::max<Index>(batches - 1, 1);
    std::iota(samples.begin(), samples.end(), first);
    const AnyBatch batch = set.batch(samples, 0);
    require(batch.add_contents(batch.value.get(), sum), name,
            "its batches hold something other than tensors, numbers, strings and containers or "
            "plain structs of those, so a resumed run could not notice other data; set its "
            "checksum, for which there is train::checksum_of");
    return sum;
  };
  // NOLINTNEXTLINE(misc-redundant-expression): each call makes the batch anew
  require(batches == 0 || add_batch(0, 0) == add_batch(0, 0), name,
          "two batches of the same samples differ, so the run could not be repeated or resumed; "
          "draw a sample's random numbers from data::SampleRandom(seed, epoch, sample)");
  std::uint32_t sum = train::checksum_of(std::array{set.size});
  for (Index number = 0; number < batches; ++number) sum = add_batch(number, sum);
  return sum;
}

}  // namespace retape::detail::training
