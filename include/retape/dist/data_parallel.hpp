#pragma once

#include <cstddef>
#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "retape/autograd/budget/budget_error.hpp"
#include "retape/dist/collectives.hpp"
#include "retape/dist/reducer/rank_stream.hpp"
#include "retape/dist/reducer/reducer.hpp"
#include "retape/tensor/apply.hpp"

namespace retape {

namespace detail {

/// A budget may refuse on one rank alone, in forward too. The others learn of it at their next
/// header.
inline std::shared_ptr<BudgetErrorListener> audience_of(const dist::World& world) {
  if (world.size() == 1) return nullptr;
  return BudgetErrorListener::add([world](const std::string& message) {
    group_of(world).sharing_failure([&] { throw Error(message); });
  });
}

}  // namespace detail

namespace dist {

struct DataParallelOptions {
  /// Requires every backward pass, on every rank, to complete the same parameters in one order.
  bool static_graph = false;
  /// The most in one all-reduce. A larger parameter has a bucket to itself.
  std::size_t bucket_bytes = 4_MiB;
  /// Gets the report of unused parameters, on rank 0.
  std::function<void(const std::string&)> warn = [](const std::string& message) {
    std::cerr << "warning: " + message + '\n';
  };
};

/// Gives every rank the weighted mean of all ranks' gradients. Each rank and each step may have its
/// own graph. The constructor, `backward`, `check_replicas` and the broadcasts are collectives.
class DataParallel {
 public:
  /// Checks that all ranks have the same parameters and buffers, and gives them rank 0's values.
  DataParallel(const World& world, const ParameterList& parameters,
               DataParallelOptions options = {})
      : world_(world),
        replicas_(detail::group_of(world).sharing_failure([&] {
          require(options.bucket_bytes > 0, "DataParallel", "bucket_bytes must be positive");
          return detail::Replicas(parameters);
        })),
        reducer_(world, agreed_number(options), replicas_, options.static_graph,
                 options.bucket_bytes),
        stream_(detail::RankStream::shared(world.rank())),
        audience_(detail::audience_of(world)),
        warn_(std::move(options.warn)),
        reported_(replicas_.size()) {
    detail::Group& group = detail::group_of(world_);
    replicas_.broadcast_parameters(group);
    replicas_.broadcast_buffers(group);
  }

  /// Adds a micro-batch to the step, with no bucket traffic. `loss` is a mean over `weight` items,
  /// such as samples or tokens. With weight 0 it is ignored, and may be undefined.
  template <FloatingTensor Loss, detail::PlainNumber Weight>
  void accumulate(const Loss& loss, Weight weight, const BackwardOptions& options = {}) {
    reducer_.accumulate(micro_batch(loss, static_cast<double>(weight), options));
  }

  /// With weight 1.
  template <FloatingTensor Loss>
  void accumulate(const Loss& loss, const BackwardOptions& options = {}) {
    accumulate(loss, 1.0, options);
  }

  /// Adds the step's last micro-batch, and reduces the gradients meanwhile. Returns the weight of
  /// all micro-batches on all ranks; if that is 0, no parameter has a gradient.
  template <FloatingTensor Loss, detail::PlainNumber Weight>
  double backward(const Loss& loss, Weight weight, const BackwardOptions& options = {}) {
    const double total_weight =
        reducer_.backward(micro_batch(loss, static_cast<double>(weight), options));
    if (total_weight > 0) report_unused_parameters();
    return total_weight;
  }

  /// With weight 1.
  template <FloatingTensor Loss>
  double backward(const Loss& loss, const BackwardOptions& options = {}) {
    return backward(loss, 1.0, options);
  }

  /// Forgets this rank's micro-batches since the last `backward`, and clears the gradients. If
  /// one of them went through an `all_gather`, every rank must call it.
  void discard_step() {
    reducer_.abandon_step();
    for (const AnyParameter& parameter : replicas_.list()) parameter.zero_grad();
  }

  /// What the last `backward` ran on this rank.
  const Schedule& schedule() const { return reducer_.schedule(); }

  /// The trainable parameters that have had no gradient on any rank so far.
  ParameterList unused_parameters() const {
    ParameterList unused;
    for (std::size_t k = 0; k < replicas_.size(); ++k) {
      if (is_unused(k)) unused.push_back(replicas_.list()[k]);
    }
    return unused;
  }

  /// Throws on every rank if a parameter's value differs between them. `backward` and `save_state`
  /// do the same, so this is for after the last update, before one rank exports the model.
  void check_replicas() { reducer_.check_replicas(); }

  /// Gives every rank the parameters of rank 0, as after loading them there. Optimizers keep
  /// their own state.
  void broadcast_parameters() const {
    detail::Group& group = detail::group_of(world_);
    detail::require_agreement(group, "broadcast_parameters", replicas_.facts());
    replicas_.broadcast_parameters(group);
  }

  /// Gives every rank the buffers of rank 0. Training leaves each rank's own alone.
  void broadcast_buffers() const {
    detail::Group& group = detail::group_of(world_);
    detail::require_agreement(group, "broadcast_buffers", replicas_.facts());
    replicas_.broadcast_buffers(group);
  }

  const World& world() const { return world_; }

 private:
  friend detail::Resumption;

  /// Counted only once all ranks agree, so that a refusal leaves their counts equal.
  std::uint64_t agreed_number(const DataParallelOptions& options) const {
    std::vector<std::string> facts{options.static_graph ? "static_graph on" : "static_graph off",
                                   detail::join("buckets of ", options.bucket_bytes, " bytes")};
    std::ranges::move(replicas_.facts(), std::back_inserter(facts));
    detail::require_agreement(detail::group_of(world_), "DataParallel", facts);
    return ++detail::Access::state(world_)->reducers;
  }

  template <FloatingTensor Loss>
  static detail::MicroBatch micro_batch(const Loss& loss, double weight,
                                        const BackwardOptions& options) {
    return {detail::optional_variable_of(loss), weight, options,
            &detail::scalar_seed<ElementOf<Loss>, DeviceOf<Loss>>};
  }

  bool is_unused(std::size_t k) const { return replicas_[k].trainable && !reducer_.ever_used(k); }

  void report_unused_parameters() {
    std::string names;
    std::size_t count = 0;
    for (std::size_t k = 0; k < replicas_.size(); ++k) {
      if (reported_[k] || !is_unused(k)) continue;
      reported_[k] = true;
      names += (count++ > 0 ? ", " : "") + replicas_.name(k);
    }
    if (count == 0 || world_.rank() != 0 || !warn_) return;
    warn_(detail::join(detail::counted(count, "trainable parameter"),
                       " got no gradient on any rank so far: ", names));
  }

  World world_;
  detail::Replicas replicas_;
  detail::Reducer reducer_;
  std::shared_ptr<detail::RankStream> stream_;
  std::shared_ptr<detail::BudgetErrorListener> audience_;
  std::function<void(const std::string&)> warn_;
  std::vector<bool> reported_;
};

}  // namespace dist
}  // namespace retape
