// A model, its loss function and its batches with their types erased, so that the loop itself is no
// template and is compiled once.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "retape/autograd/grad_mode.hpp"
#include "retape/dist/data_parallel.hpp"
#include "retape/nn/module.hpp"
#include "retape/tensor/arithmetic.hpp"
#include "retape/train/checksum.hpp"
#include "retape/train/data.hpp"
#include "retape/train/metrics.hpp"
#include "retape/train/platform.hpp"

namespace retape::detail::training {

struct AnyBatch {
  std::shared_ptr<const void> value{};  ///< null for an empty batch that is skipped
  Index items = 0;
  bool (*add_contents)(const void* value, std::uint32_t& sum) = nullptr;
};

using AnyDataset = train::Dataset<AnyBatch>;
using AnyData = train::Data<AnyBatch>;

/// What messages call the set.
inline std::string name_of(const AnyDataset& set, const char* usual) {
  return set.name.empty() ? usual : set.name;
}

/// The result refers to `set`.
template <std::move_constructible Batch>
AnyDataset erased(const train::Dataset<Batch>& set) {
  AnyDataset any{.size = set.size,
                 .items_per_sample = set.items_per_sample,
                 .shuffles_itself = set.shuffles_itself,
                 .checksum = set.checksum,
                 .source = set.source,
                 .name = set.name};
  if (!set.batch) return any;
  any.batch = [&set](train::Samples samples, Index epoch) {
    if (samples.empty() && !set.needs_empty_batches) return AnyBatch();
    const auto batch = std::make_shared<const Batch>(set.batch(samples, epoch));
    return AnyBatch{batch, set.items ? set.items(*batch) : std::ssize(samples),
                    [](const void* value, std::uint32_t& sum) {
                      return add_contents(*static_cast<const Batch*>(value), sum);
                    }};
  };
  return any;
}

template <std::move_constructible Batch>
AnyData erased(const train::Data<Batch>& data) {
  return {erased(data.train), erased(data.val), data.objective, data.description};
}

/// How a batch enters its step.
struct BatchShare {
  double weight;      ///< near 1 for a whole step: it multiplies the loss, and fp16 has little room
  double loss_scale;  ///< the GradScaler's
  bool last;
};

class Task {
 public:
  explicit Task(std::function<Members()> walk)
      : parameters(parameter_list(walk())), members(std::move(walk)) {}
  virtual ~Task() = default;

  /// The forward and backward pass of one batch.
  virtual void train(const AnyBatch& batch, const BatchShare& share, dist::DataParallel& parallel,
                     MetricsCollector& metrics) const = 0;
  virtual void validate(const AnyBatch& batch, MetricsCollector& metrics) const = 0;

  virtual MemoryStats memory() const = 0;
  virtual void reset_peak_memory() const = 0;
  virtual std::string describe_device(int ranks) const = 0;
  /// Whether the device works through a queue, behind the host.
  virtual bool queues_work() const = 0;
  /// Whole lines that say which routes the device's kernels have taken since the last call.
  virtual std::string take_routes() const = 0;

  ParameterList parameters;
  std::function<Members()> members;  ///< walks the model as it is now
};

/// The task of every model whose loss has the type `T` on `Device`.
template <Floating T, DeviceTag Device>
class DeviceTask final : public Task {
 public:
  using Loss = Tensor<T, Device>;
  using Forward = std::function<Loss(const void* batch, train::Metrics& metrics)>;

  /// `forward` returns the mean over the batch's items, or their sum if the loss is `summed`.
  DeviceTask(std::function<Members()> walk, Forward forward, bool summed)
      : Task(std::move(walk)), forward_(std::move(forward)), summed_(summed) {}

  void train(const AnyBatch& batch, const BatchShare& share, dist::DataParallel& parallel,
             MetricsCollector& metrics) const override {
    const Loss loss = run(batch, metrics);
    const Index divisor = summed_ ? std::max<Index>(batch.items, 1) : 1;
    const Loss scaled = loss.defined() ? Loss(loss / divisor * share.loss_scale) : Loss();
    if (share.last) {
      parallel.backward(scaled, share.weight);
    } else {
      parallel.accumulate(scaled, share.weight);
    }
  }

  void validate(const AnyBatch& batch, MetricsCollector& metrics) const override {
    const NoGrad no_grad;
    run(batch, metrics);
  }

  MemoryStats memory() const override { return memory_stats<Device>(); }
  void reset_peak_memory() const override { reset_peak_memory_stats<Device>(); }
  std::string describe_device(int ranks) const override {
    return Platform<Device>::describe(ranks);
  }

  bool queues_work() const override { return !std::same_as<Device, Cpu>; }
  std::string take_routes() const override { return Platform<Device>::take_routes(); }

 private:
  /// Returns an undefined tensor for a batch that is skipped.
  Loss run(const AnyBatch& batch, MetricsCollector& metrics) const {
    require(batch.items >= 0, "Dataset", "items gave ", batch.items, " for a batch");
    train::Metrics& own = metrics.begin_batch(batch.items);
    if (!batch.value) return {};
    Loss loss = forward_(batch.value.get(), own);
    require(loss.numel() == 1, "fit", "the loss must be one number, but its shape is ",
            loss.shape(), "; take its mean");
    metrics.add_loss(deferred_sum(loss, own.split()), summed_);
    return loss;
  }

  Forward forward_;
  bool summed_;
};

}  // namespace retape::detail::training
