#pragma once

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include <retape/data/loader.hpp>
#include <retape/dist/sampler.hpp>

#include "../../../examples/common/data.hpp"

namespace trainer {

/// This rank's batches of the steps from `first` up to `end`, prepared ahead.
class Batches {
 public:
  Batches(const Data& data, Split split, rt::dist::Sampler sampler, Index first, Index end,
          const Options& options)
      : data_(data),
        split_(split),
        sampler_(std::move(sampler)),
        slots_(split == Split::val
                   ? 1
                   : std::min(options.accum_steps, data.size(split) / options.batch_size + 1)),
        loader_(first * slots_, std::max(first, end) * slots_,
                [this](Index slot) { return prepare(slot); }, {.workers = options.workers}) {}

  Batch next() {
    for (;;) {
      Batch batch = loader_.next();
      if (batch.input.has_value()) return batch;
    }
  }

 private:
  Batch prepare(Index slot) {
    const rt::dist::StepSamples step = [&] {
      const std::scoped_lock lock(mutex_);
      return sampler_.step(slot / slots_);
    }();
    if (slot % slots_ >= std::ssize(step.batches)) return {};
    return data_.prepare(split_, step.batches[slot % slots_], step.epoch);
  }

  const Data& data_;
  Split split_;
  std::mutex mutex_;
  rt::dist::Sampler sampler_;
  Index slots_;  ///< for the batches of one step; a short step leaves some empty
  rt::data::Loader<Batch> loader_;
};

}  // namespace trainer
