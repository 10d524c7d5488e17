// The batches of one rank, which worker threads prepare ahead of the steps.
#pragma once

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "retape/data/loader.hpp"
#include "retape/dist/sampler.hpp"
#include "retape/train/task.hpp"

namespace retape::detail::training {

class Batches {
 public:
  /// Gives the batches of the steps from `first` up to `end`. A step has at most `slots` batches.
  Batches(const AnyDataset& set, dist::Sampler sampler, Index first, Index end, Index slots,
          Index workers)
      : set_(set),
        sampler_(std::move(sampler)),
        slots_(slots),
        loader_(first * slots, std::max(first, end) * slots,
                [this](Index slot) { return prepare(slot); }, {.workers = workers}) {}

  AnyBatch next() {
    for (;;) {
      if (std::optional<AnyBatch> batch = loader_.next()) return std::move(*batch);
    }
  }

 private:
  /// Returns nothing for a slot that a short step leaves unused.
  std::optional<AnyBatch> prepare(Index slot) {
    const dist::StepSamples step = [&] {
      const std::scoped_lock lock(mutex_);
      return sampler_.step(slot / slots_);
    }();
    if (slot % slots_ >= std::ssize(step.batches)) return std::nullopt;
    return set_.batch(step.batches[slot % slots_], step.epoch);
  }

  const AnyDataset& set_;
  std::mutex mutex_;
  dist::Sampler sampler_;
  Index slots_;
  data::Loader<std::optional<AnyBatch>> loader_;
};

}  // namespace retape::detail::training
