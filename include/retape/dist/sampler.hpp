// Divides the samples of each epoch among the ranks and their micro-batches.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "retape/dist/world.hpp"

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
  /// The micro-batches. Every rank has the same number of them, and at least one. The last
  /// micro-batch of an epoch may be empty.
  std::vector<std::vector<Index>> batches;
  /// The number of samples in this step, on all ranks together.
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
  /// The constructor is a collective, which checks that all ranks have the same settings.
  Sampler(const World& world, Index samples, SamplerOptions options = {});

  /// The samples in a step on all ranks together. An epoch's last step may have fewer.
  Index samples_per_step() const;
  /// A short last step counts, unless `drop_last` is set.
  Index steps_per_epoch() const { return steps_for(samples_); }

  /// The place in the data at which `step` starts.
  DataPlace place(Index step) const;

  /// The number of steps after which so many epochs are done.
  Index steps_for_epochs(Index epochs) const;

  /// Starts `step` at the place where an earlier run stopped. No sample is then skipped or
  /// repeated, even if that run had other ranks or another batch size.
  void resume(Index step, DataPlace place);

  /// Returns this rank's samples of a step. Steps count from 0 through all epochs, and may be asked
  /// for in any order.
  StepSamples step(Index step);

 private:
  /// No rank has this stream, so the order has nothing in common with any dropout mask.
  static constexpr std::uint64_t shuffle_stream = ~std::uint64_t{0};

  Index capped_product(Index a, Index b) const { return a > samples_ / b ? samples_ : a * b; }
  Index samples_per_round() const { return capped_product(options_.batch_size, ranks_); }

  Index steps_for(Index samples) const;

  const std::vector<Index>& order_of(Index epoch);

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

#ifndef RETAPE_COMPILED
#include "retape/dist/sampler.ipp"
#endif
