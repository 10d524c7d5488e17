// The batches of one rank, which worker threads prepare ahead of the steps.
#pragma once

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "retape/core/pager.hpp"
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
        next_(first * slots),
        end_(std::max(first, end) * slots),
        workers_(workers) {
    if (limited_host() == nullptr) start(workers, data::LoaderOptions().prefetch);
  }

  AnyBatch next() {
    for (;;) {
      if (std::optional<AnyBatch> batch = loader_ ? loader_->next() : measure_and_start())
        return std::move(*batch);
    }
  }

 private:
  static Pager* limited_host() {
    Pager* const pager = Pager::active;
    return pager != nullptr && pager->allocator().is_host() ? pager : nullptr;
  }

  void start(Index workers, Index prefetch) {
    loader_.emplace(
        next_, end_, [this](Index slot) { return prepare(slot); },
        data::LoaderOptions{.workers = workers, .prefetch = prefetch});
  }

  /// Under a MemoryLimit, the first batch shows how many more fit into the workers' share. A worker
  /// also needs about a batch's memory while it makes one.
  std::optional<AnyBatch> measure_and_start() {
    Pager& pager = *limited_host();
    std::optional<AnyBatch> batch;
    const std::size_t bytes = 1 + pager.growth_by([&] { batch = prepare(next_++); });
    if (!batch) return batch;
    const auto room = static_cast<Index>((4_MiB + pager.process_bytes() / 32) / bytes);
    const Index workers = std::min(workers_, room / 2);
    const Index prefetch = room >= 3 * workers ? 2 : 1;
    pager.expect_overhead(static_cast<std::size_t>(workers * (prefetch + 1)) * bytes);
    start(workers, prefetch);
    return batch;
  }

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
  Index next_;  // the first slot that is left to the loader
  Index end_;
  Index workers_;
  std::optional<data::Loader<std::optional<AnyBatch>>> loader_;
};

}  // namespace retape::detail::training
