#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "retape/autograd/budget/budget_error.hpp"
#include "retape/dist/data_parallel.hpp"
#include "retape/dist/group/world_state.hpp"
#include "retape/dist/reducer/rank_stream.hpp"
#include "retape/dist/reducer/reducer.hpp"
#include "retape/dist/sharding/world_ranks.hpp"

namespace retape::detail {

/// A memory budget may throw on one rank alone, even in forward. The listener makes the other ranks
/// throw too, at their next header.
inline std::shared_ptr<BudgetErrorListener> share_budget_errors(const dist::World& world) {
  if (world.size() == 1) return nullptr;
  return BudgetErrorListener::add([world](const std::string& message) {
    group_of(world).sharing_failure([&] { throw Error(message); });
  });
}

}  // namespace retape::detail

namespace retape::dist {

struct DataParallel::State {
  State(const World& world, const ParameterList& parameters, DataParallelOptions options)
      : replicas(detail::group_of(world).sharing_failure([&] {
          require(options.bucket_bytes > 0, "DataParallel", "bucket_bytes must be positive");
          return detail::Replicas(parameters);
        })),
        number(agreed_number(world, options)),
        reducer(world, number, replicas, options.static_graph, options.bucket_bytes,
                options.shard == Shard::gradients && world.size() > 1),
        stream(detail::RankStream::shared(world.rank())),
        budget_listener(detail::share_budget_errors(world)),
        warn(std::move(options.warn)),
        reported(replicas.size()) {
    std::shared_ptr<detail::Ranks> ranks;
    if (options.shard != Shard::none && world.size() > 1) {
      ranks = std::make_shared<detail::WorldRanks>(world, options.bucket_bytes);
    }
    replicas.shard(ranks, options.shard == Shard::gradients, detail::join("DataParallel ", number));
  }

  /// Checks that all ranks have the same settings, and returns this DataParallel's number in its
  /// world. The count grows only after the check, so a refusal leaves it equal on all ranks.
  std::uint64_t agreed_number(const World& world, const DataParallelOptions& options) const {
    std::vector<std::string> descriptions{
        options.static_graph ? "static_graph on" : "static_graph off",
        detail::join("buckets of ", options.bucket_bytes, " bytes"),
        detail::join("sharding of ", detail::shard_name(options.shard))};
    std::ranges::move(replicas.descriptions(), std::back_inserter(descriptions));
    detail::require_agreement(detail::group_of(world), "DataParallel", descriptions);
    return ++detail::Access::state(world)->reducers;
  }

  bool is_unused(std::size_t k) const { return replicas[k].trainable && !reducer.ever_used(k); }

  void report_unused_parameters(const World& world) {
    std::string names;
    std::size_t count = 0;
    for (std::size_t k = 0; k < replicas.size(); ++k) {
      if (reported[k] || !is_unused(k)) continue;
      reported[k] = true;
      names += (count++ > 0 ? ", " : "") + replicas.name(k);
    }
    if (count == 0 || world.rank() != 0 || !warn) return;
    warn(detail::join(detail::counted(count, "trainable parameter"),
                      " got no gradient on any rank so far: ", names));
  }

  detail::Replicas replicas;
  std::uint64_t number;
  detail::Reducer reducer;
  std::shared_ptr<detail::RankStream> stream;
  std::shared_ptr<detail::BudgetErrorListener> budget_listener;
  std::function<void(const std::string&)> warn;
  std::vector<bool> reported;  ///< by parameter: whether it has been reported as unused
};

RETAPE_INLINE DataParallel::~DataParallel() {}

}  // namespace retape::dist

namespace retape::dist {

RETAPE_INLINE DataParallel::DataParallel(const World& world, const ParameterList& parameters,
                                         DataParallelOptions options)
    : world_(world), state_(std::make_unique<State>(world, parameters, std::move(options))) {
  detail::Group& group = detail::group_of(world_);
  state_->replicas.broadcast_parameters(group);
  state_->replicas.broadcast_buffers(group);
}

RETAPE_INLINE void DataParallel::discard_step() {
  state_->reducer.abandon_step();
  for (const AnyParameter& parameter : state_->replicas.list()) parameter.zero_grad();
}

RETAPE_INLINE const Schedule& DataParallel::schedule() const { return state_->reducer.schedule(); }

RETAPE_INLINE ParameterList DataParallel::unused_parameters() const {
  ParameterList unused;
  for (std::size_t k = 0; k < state_->replicas.size(); ++k) {
    if (state_->is_unused(k)) unused.push_back(state_->replicas.list()[k]);
  }
  return unused;
}

RETAPE_INLINE void DataParallel::check_replicas() { state_->reducer.check_replicas(); }

RETAPE_INLINE void DataParallel::broadcast_parameters() const {
  detail::Group& group = detail::group_of(world_);
  detail::require_agreement(group, "broadcast_parameters", state_->replicas.descriptions());
  state_->replicas.broadcast_parameters(group);
}

RETAPE_INLINE void DataParallel::broadcast_buffers() const {
  detail::Group& group = detail::group_of(world_);
  detail::require_agreement(group, "broadcast_buffers", state_->replicas.descriptions());
  state_->replicas.broadcast_buffers(group);
}

RETAPE_INLINE void DataParallel::accumulate_batch(const detail::MicroBatch& batch) {
  state_->reducer.accumulate(batch);
}

RETAPE_INLINE double DataParallel::backward_batch(detail::MicroBatch batch) {
  const double total_weight = state_->reducer.backward(std::move(batch));
  if (total_weight > 0) state_->report_unused_parameters(world_);
  return total_weight;
}

RETAPE_INLINE const ParameterList& DataParallel::parameters() const {
  return state_->replicas.list();
}

RETAPE_INLINE detail::BucketLayout DataParallel::bucket_layout() const {
  return state_->reducer.buckets().layout();
}

RETAPE_INLINE void DataParallel::restore_bucket_layout(const detail::BucketLayout& layout) {
  state_->reducer.buckets().restore(layout);
}

}  // namespace retape::dist
