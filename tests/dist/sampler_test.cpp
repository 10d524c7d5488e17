#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <random>
#include <vector>

#include <retape/mpi.hpp>

namespace sampler_test {

namespace rt = retape;
namespace dist = rt::dist;
using rt::Index;
using Samples = std::vector<Index>;

/// In the order of micro-batches, then ranks.
Samples on_all_ranks(const dist::World& world, const dist::StepSamples& step) {
  Samples all;
  for (const Samples& batch : step.batches) {
    const Samples round =
        dist::all_gather(world, rt::tensor<Index>({batch.size()}, batch)).to_vector();
    all.insert(all.end(), round.begin(), round.end());
  }
  return all;
}

TEST_CASE("each sample goes to one rank, and a step has the same ones however it is split") {
  const dist::World world = dist::mpi_world();
  std::minstd_rand random(1);
  for (int trial = 0; trial < 40; ++trial) {
    const auto up_to = [&](int limit) { return static_cast<Index>(1 + random() % limit); };
    const Index samples = up_to(40);
    const dist::SamplerOptions options{up_to(5), up_to(3), trial % 4 > 0, random()};
    CAPTURE(trial);
    dist::Sampler split(world, samples, options);
    dist::Sampler whole(dist::local_world(), samples,
                        {options.batch_size * options.accum_steps * world.size(), 1,
                         options.shuffle, options.seed});
    REQUIRE(split.steps_per_epoch() == whole.steps_per_epoch());

    Samples epoch;
    for (Index k = split.steps_per_epoch(); k < 2 * split.steps_per_epoch(); ++k) {
      const dist::StepSamples step = split.step(k);
      const Samples all = on_all_ranks(world, step);
      CHECK(all == whole.step(k).batches.at(0));
      CHECK(step.total == std::ssize(all));
      CHECK(std::ssize(step.batches) <= options.accum_steps);
      for (const Samples& batch : step.batches) CHECK(std::ssize(batch) <= options.batch_size);
      epoch.insert(epoch.end(), all.begin(), all.end());
    }
    if (options.shuffle) std::ranges::sort(epoch);
    CHECK(epoch == rt::arange(samples).to_vector());
  }
}

TEST_CASE("the order depends on the seed and the epoch alone") {
  const auto order = [](dist::Sampler& sampler, Index epoch) {
    return sampler.step(epoch).batches;
  };
  dist::Sampler a(dist::local_world(), 30, {.batch_size = 30, .seed = 1});
  dist::Sampler b(dist::local_world(), 30, {.batch_size = 30, .seed = 1});
  dist::Sampler other(dist::local_world(), 30, {.batch_size = 30, .seed = 2});
  const auto first = order(a, 0);
  CHECK(order(a, 1) != first);
  CHECK(order(b, 1) == order(a, 1));
  CHECK(order(b, 0) == first);
  CHECK(order(other, 0) != first);
}

TEST_CASE("with drop_last every batch is full") {
  const dist::World world = dist::mpi_world();
  const dist::SamplerOptions options{.batch_size = 3, .accum_steps = 2, .drop_last = true};
  const Index per_step = Index{6} * world.size();
  dist::Sampler sampler(world, 3 * per_step - 1, options);
  CHECK(sampler.steps_per_epoch() == 2);
  for (Index step = 0; step < 5; ++step) CHECK(sampler.step(step).total == per_step);
  CHECK_THROWS_WITH(dist::Sampler(world, per_step - 1, options), doctest::Contains("do not fill"));
}

TEST_CASE("a sampler refuses bad settings, and ranks that disagree") {
  const dist::World world = dist::mpi_world();
  CHECK_THROWS_WITH(dist::Sampler(world, 0), doctest::Contains("must be positive"));
  CHECK_THROWS_WITH(dist::Sampler(world, 5).step(-1), doctest::Contains("must not be negative"));
  if (world.size() == 1) return;
  CHECK_THROWS_WITH(dist::Sampler(world, 5 + world.rank()),
                    "Sampler: rank 1 has 6 samples where rank 0 has 5 samples");
}

}  // namespace sampler_test
