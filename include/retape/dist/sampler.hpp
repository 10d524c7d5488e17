#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "retape/dist/world.hpp"
#include "retape/tensor/random.hpp"

namespace retape::dist {

struct SamplerOptions {
  /// The most samples in one forward pass of one rank.
  Index batch_size = 1;
  /// Micro-batches per rank and step.
  Index accum_steps = 1;
  bool shuffle = true;
  std::uint64_t seed = 0;
  /// Leaves out each epoch's last step if it is short, so that every batch is full.
  bool drop_last = false;
};

/// One rank's part of a step.
struct StepSamples {
  /// As many on every rank, and at least one. In an epoch's last step, the last may be empty.
  std::vector<std::vector<Index>> batches;
  /// The samples of this step on all ranks together.
  Index total = 0;
  Index epoch = 0;
};

/// A place in the data: after `epoch` whole epochs and `offset` samples of the next one's order.
struct DataPlace {
  Index epoch = 0;
  Index offset = 0;

  friend bool operator==(const DataPlace&, const DataPlace&) = default;
};

/// Gives each sample of an epoch to exactly one rank, with no padding. A step takes the next
/// `batch_size * accum_steps * ranks` samples of an order that depends on the seed and the epoch
/// alone, so it has the same samples however they are split.
class Sampler {
 public:
  /// A collective, which checks that all ranks have the same settings.
  Sampler(const World& world, Index samples, SamplerOptions options = {})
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

  /// On all ranks together. An epoch's last step may have fewer.
  Index samples_per_step() const {
    return capped_product(samples_per_round(), options_.accum_steps);
  }
  /// A short last step counts, unless `drop_last` is set.
  Index steps_per_epoch() const { return steps_for(samples_); }

  /// Where a step starts.
  DataPlace place(Index step) const {
    require(step >= origin_step_, "Sampler", "a step must not be ",
            origin_step_ == 0 ? "negative" : "before the one that it resumed at", ", but it is ",
            step);
    const Index taken = step - origin_step_;
    const Index later = taken - steps_for(samples_ - origin_.offset);
    if (later < 0) return {origin_.epoch, origin_.offset + taken * samples_per_step()};
    return {origin_.epoch + 1 + later / steps_per_epoch(),
            later % steps_per_epoch() * samples_per_step()};
  }

  /// The number of steps after which so many epochs are done.
  Index steps_for_epochs(Index epochs) const {
    if (epochs <= origin_.epoch) return origin_step_;
    return origin_step_ + steps_for(samples_ - origin_.offset) +
           (epochs - origin_.epoch - 1) * steps_per_epoch();
  }

  /// Starts `step` at the place where an earlier run stopped. No sample is then skipped or
  /// repeated, even if that run had other ranks or another batch size.
  void resume(Index step, DataPlace place) {
    require(step >= 0 && place.epoch >= 0 && place.offset >= 0 && place.offset < samples_,
            "Sampler", "cannot resume at step ", step, ", epoch ", place.epoch, " and sample ",
            place.offset, " of ", samples_);
    origin_step_ = step;
    origin_ = place;
  }

  /// Steps count from 0, on through the epochs, and may be asked for in any order.
  StepSamples step(Index step) {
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

 private:
  /// No rank has this stream, so the order has nothing in common with any dropout mask.
  static constexpr std::uint64_t shuffle_stream = ~std::uint64_t{0};

  Index capped_product(Index a, Index b) const { return a > samples_ / b ? samples_ : a * b; }
  Index samples_per_round() const { return capped_product(options_.batch_size, ranks_); }

  Index steps_for(Index samples) const {
    return options_.drop_last ? samples / samples_per_step()
                              : detail::ceil_div(samples, samples_per_step());
  }

  const std::vector<Index>& order_of(Index epoch) {
    if (epoch_ == epoch) return order_;
    Generator generator(options_.seed, shuffle_stream);
    generator.discard(static_cast<std::uint64_t>(epoch));
    order_.resize(static_cast<std::size_t>(samples_));
    detail::write_random_order(order_, generator.draw());
    epoch_ = epoch;
    return order_;
  }

  Index rank_;
  Index ranks_;
  Index samples_;
  SamplerOptions options_;
  Index origin_step_ = 0;
  DataPlace origin_;
  std::optional<Index> epoch_;
  std::vector<Index> order_;
};

}  // namespace retape::dist
