// `DataParallel`, which averages gradients over ranks, as PyTorch's DistributedDataParallel does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "retape/autograd/diagnostics/schedule.hpp"
#include "retape/dist/collectives.hpp"
#include "retape/dist/reducer/types.hpp"
#include "retape/tensor/apply.hpp"
#include "retape/tensor/parameter_list.hpp"

namespace retape {

namespace dist {

/// What the ranks divide among themselves. Each level includes the one before.
enum class Shard : std::uint8_t {
  none,
  optimizer,  ///< the optimizers' state, and the fp32 masters of 16-bit parameters
  gradients,
};

struct DataParallelOptions {
  /// Requires every backward pass, on every rank, to complete the same parameters in one order.
  bool static_graph = false;
  /// The most bytes in one all-reduce. A larger parameter has a bucket to itself.
  std::size_t bucket_bytes = 4_MiB;
  /// Receives the report of unused parameters, on rank 0.
  std::function<void(const std::string&)> warn = detail::print_warning;
  /// With sharding, an optimizer's `step` is a collective. With sharded gradients, so are
  /// `accumulate`, `discard_step`, and the functions that measure or scale gradients.
  Shard shard = Shard::none;
};

/// Gives every rank the weighted mean of all ranks' gradients. Each rank and each step may have its
/// own graph. The constructor, `backward`, `check_replicas` and the broadcasts are collectives.
class DataParallel {
 public:
  /// Checks that all ranks have the same parameters and buffers, and gives them rank 0's values.
  DataParallel(const World& world, const ParameterList& parameters,
               DataParallelOptions options = {});

  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;
  ~DataParallel();

  /// Adds a micro-batch to the step, with no bucket traffic unless gradients are sharded. `loss` is
  /// a mean over `weight` items, such as samples or tokens. With weight 0 it is ignored, and may be
  /// undefined.
  template <FloatingTensor Loss, detail::PlainNumber Weight>
  void accumulate(const Loss& loss, Weight weight, const BackwardOptions& options = {}) {
    accumulate_batch(micro_batch(loss, static_cast<double>(weight), options));
  }

  /// Adds a micro-batch with weight 1.
  template <FloatingTensor Loss>
  void accumulate(const Loss& loss, const BackwardOptions& options = {}) {
    accumulate(loss, 1.0, options);
  }

  /// Adds the step's last micro-batch, and reduces the gradients meanwhile. Returns the weight of
  /// all micro-batches on all ranks; if that is 0, no parameter has a gradient.
  template <FloatingTensor Loss, detail::PlainNumber Weight>
  double backward(const Loss& loss, Weight weight, const BackwardOptions& options = {}) {
    return backward_batch(micro_batch(loss, static_cast<double>(weight), options));
  }

  /// Ends the step with a micro-batch of weight 1.
  template <FloatingTensor Loss>
  double backward(const Loss& loss, const BackwardOptions& options = {}) {
    return backward(loss, 1.0, options);
  }

  /// Forgets this rank's micro-batches since the last `backward`, and clears the gradients. If
  /// one of them went through an `all_gather`, every rank must call it.
  void discard_step();

  /// The steps that the last `backward` ran on this rank.
  const Schedule& schedule() const;

  /// The trainable parameters that have had no gradient on any rank so far.
  ParameterList unused_parameters() const;

  /// Throws on every rank if a parameter's value differs between them. `backward` and `save_state`
  /// do the same, so this is for after the last update, before one rank exports the model.
  void check_replicas();

  /// Gives every rank the parameters of rank 0, as after loading them there. Optimizers keep
  /// their own state.
  void broadcast_parameters() const;

  /// Gives every rank the buffers of rank 0. Training never synchronises buffers by itself.
  void broadcast_buffers() const;

  const World& world() const { return world_; }

 private:
  friend detail::Resumption;

  struct State;

  template <FloatingTensor Loss>
  static detail::MicroBatch micro_batch(const Loss& loss, double weight,
                                        const BackwardOptions& options) {
    return {detail::optional_variable_of(loss), weight, options,
            &detail::scalar_seed<ElementOf<Loss>, DeviceOf<Loss>>};
  }

  void accumulate_batch(const detail::MicroBatch& batch);

  double backward_batch(detail::MicroBatch batch);

  // Saving and restoring a training state need these three.
  const ParameterList& parameters() const;
  detail::BucketLayout bucket_layout() const;
  void restore_bucket_layout(const detail::BucketLayout& layout);

  World world_;
  std::unique_ptr<State> state_;
};

}  // namespace dist

namespace detail {

inline const char* shard_name(dist::Shard level) {
  return level == dist::Shard::none        ? "none"
         : level == dist::Shard::optimizer ? "optimizer"
                                           : "gradients";
}

}  // namespace detail
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/dist/data_parallel.ipp"
#endif
