#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "retape/dist/sampler.hpp"
#include "retape/tensor/random.hpp"

namespace retape::dist {

RETAPE_INLINE Sampler::Sampler(const World& world, Index samples, SamplerOptions options)
    : rank_(world.rank()), ranks_(world.size()), samples_(samples), options_(options) {
  detail::Group& group = detail::group_of(world);
  group.sharing_failure([&] {
    require(samples > 0 && options.batch_size > 0 && options.accum_steps > 0, "Sampler",
            "samples, batch_size and accum_steps must be positive, but they are ", samples, ", ",
            options.batch_size, " and ", options.accum_steps);
    require(!options.drop_last || samples / options.batch_size / options.accum_steps >= ranks_,
            "Sampler", "with drop_last, ", samples, " samples do not fill one step");
  });
  detail::require_agreement(
      group, "Sampler",
      {detail::join(samples, " samples"), detail::join("batch_size ", options.batch_size),
       detail::join("accum_steps ", options.accum_steps),
       options.shuffle ? detail::join("a shuffle with seed ", options.seed) : "no shuffle",
       options.drop_last ? "drop_last on" : "drop_last off"});
}

RETAPE_INLINE Index Sampler::samples_per_step() const {
  return capped_product(samples_per_round(), options_.accum_steps);
}

RETAPE_INLINE DataPlace Sampler::place(Index step) const {
  require(step >= origin_step_, "Sampler", "a step must not be ",
          origin_step_ == 0 ? "negative" : "before the one that it resumed at", ", but it is ",
          step);
  const Index taken = step - origin_step_;
  const Index later = taken - steps_for(samples_ - origin_.offset);
  if (later < 0) return {origin_.epoch, origin_.offset + taken * samples_per_step()};
  return {origin_.epoch + 1 + later / steps_per_epoch(),
          later % steps_per_epoch() * samples_per_step()};
}

RETAPE_INLINE Index Sampler::steps_for_epochs(Index epochs) const {
  if (epochs <= origin_.epoch) return origin_step_;
  return origin_step_ + steps_for(samples_ - origin_.offset) +
         (epochs - origin_.epoch - 1) * steps_per_epoch();
}

RETAPE_INLINE void Sampler::resume(Index step, DataPlace place) {
  require(step >= 0 && place.epoch >= 0 && place.offset >= 0 && place.offset < samples_, "Sampler",
          "cannot resume at step ", step, ", epoch ", place.epoch, " and sample ", place.offset,
          " of ", samples_);
  origin_step_ = step;
  origin_ = place;
}

RETAPE_INLINE StepSamples Sampler::step(Index step) {
  const auto [epoch, first] = place(step);
  const Index end = std::min(first + samples_per_step(), samples_);

  StepSamples result{.batches = {}, .total = end - first, .epoch = epoch};
  for (Index start = first; start < end; start += samples_per_round()) {
    const Index count = std::min(samples_per_round(), end - start);
    const auto part = [&](Index rank) {
      return start + rank * (count / ranks_) + std::min(rank, count % ranks_);
    };
    std::vector<Index>& batch = result.batches.emplace_back();
    for (Index k = part(rank_); k < part(rank_ + 1); ++k) {
      batch.push_back(options_.shuffle ? order_of(epoch)[k] : k);
    }
  }
  return result;
}

RETAPE_INLINE Index Sampler::steps_for(Index samples) const {
  return options_.drop_last ? samples / samples_per_step()
                            : detail::ceil_div(samples, samples_per_step());
}

RETAPE_INLINE const std::vector<Index>& Sampler::order_of(Index epoch) {
  if (epoch_ == epoch) return order_;
  Generator generator(options_.seed, shuffle_stream);
  generator.discard(static_cast<std::uint64_t>(epoch));
  order_.resize(static_cast<std::size_t>(samples_));
  detail::write_random_order(order_, generator.draw());
  epoch_ = epoch;
  return order_;
}

}  // namespace retape::dist
