// `fit` and `evaluate`, the entry points of retape::train. docs/training.md is their manual.
#pragma once

#include <concepts>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <type_traits>

#include "retape/nn/module.hpp"
#include "retape/optim/optimizer.hpp"
#include "retape/tensor/cast.hpp"
#include "retape/train/hooks.hpp"
#include "retape/train/task.hpp"

namespace retape {

namespace train {

/// What a loss function returns if its loss is the sum over the batch's items, and not their mean.
template <FloatingTensor X>
struct SummedLoss {
  explicit SummedLoss(const X& loss) : sum(loss) {}

  TensorOf<X> sum;
};

struct Result {
  Index steps = 0;                 ///< done so far, with those of the run that was resumed
  bool stopped = false;            ///< a signal ended the run early, after a save
  std::filesystem::path output{};  ///< the run's folder; empty if nothing was kept
  /// The last evaluation that this call made, by the keys of metrics.jsonl, such as "val_loss". A
  /// run that ends with its best model gives that model's.
  std::map<std::string, double> metrics{};
};

}  // namespace train

namespace detail::training {

template <class X>
inline constexpr bool is_summed_loss = false;
template <FloatingTensor X>
inline constexpr bool is_summed_loss<train::SummedLoss<X>> = true;

template <class X>
concept LossValue = FloatingTensor<X> || is_summed_loss<std::remove_cvref_t<X>>;

}  // namespace detail::training

namespace train {

/// A function that takes a batch, and a `Metrics&` if it has any to report, and returns the mean
/// loss over the batch's items or a `SummedLoss`.
template <class F, class Batch>
concept LossFunction = requires(F& loss, const Batch& batch, Metrics& metrics) {
  { loss(batch, metrics) } -> detail::training::LossValue;
} || requires(F& loss, const Batch& batch) {
  { loss(batch) } -> detail::training::LossValue;
};

}  // namespace train

namespace detail::training {

/// The result refers to `model` and `loss`.
template <class Batch, Walkable Model, train::LossFunction<Batch> F>
auto make_task(Model& model, F& loss) {
  const auto call = [&loss](const void* batch, [[maybe_unused]] train::Metrics& metrics) {
    if constexpr (std::invocable<F&, const Batch&, train::Metrics&>) {
      return loss(*static_cast<const Batch*>(batch), metrics);
    } else {
      return loss(*static_cast<const Batch*>(batch));
    }
  };
  using Returned = std::invoke_result_t<decltype(call), const void*, train::Metrics&>;
  const auto tensor = [call](const void* batch, train::Metrics& metrics) {
    if constexpr (is_summed_loss<Returned>) {
      return call(batch, metrics).sum;
    } else {
      return TensorOf<Returned>(call(batch, metrics));
    }
  };
  using X = std::invoke_result_t<decltype(tensor), const void*, train::Metrics&>;
  using T = Wide<ElementOf<X>>;
  const auto forward = [tensor](const void* batch, train::Metrics& metrics) {
    return Tensor<T, DeviceOf<X>>(cast<T>(tensor(batch, metrics)));
  };
  return DeviceTask<T, DeviceOf<X>>([&model] { return members_of(model); }, forward,
                                    is_summed_loss<Returned>);
}

template <Floating T, DeviceTag Device>
PreparedDevice<Device> prepare_device_of(const DeviceTask<T, Device>& /*task*/,
                                         const train::Options& options) {
  return PreparedDevice<Device>(options);
}

train::Result run_training(const Task& task, optim::Optimizer& optimizer, const AnyData& data,
                           const train::Options& options, const train::Hooks& hooks,
                           const dist::World& world);

train::Result run_evaluation(const Task& task, const AnyData& data, const train::Options& options,
                             const train::Hooks& hooks, const dist::World& world);

}  // namespace detail::training

namespace train {

/// Trains `model` on `data.train`, and evaluates it on `data.val` after each epoch and at the end.
/// Every rank calls it, and a failure on one rank is thrown on all. It leaves the model in the
/// modes and the optimizer at the rate that they came with. Parts that are in evaluation mode while
/// the rest is in training mode stay so.
template <detail::Walkable Model, std::move_constructible Batch, LossFunction<Batch> Loss>
Result fit(Model& model, optim::Optimizer& optimizer, const Data<Batch>& data, Loss&& loss,
           const Options& options = {}, const Hooks& hooks = {}) {
  namespace training = detail::training;
  const auto task = training::make_task<Batch>(model, loss);
  return training::run_training(task, optimizer, training::erased(data), options, hooks,
                                training::prepare_device_of(task, options).world);
}

/// Evaluates `model` on `data.val`, with the samples shared among the ranks. It writes its metrics
/// and results only if `options.output` names a folder. After a `fit` with the same options and
/// hooks, it evaluates the trained model.
template <detail::Walkable Model, std::move_constructible Batch, LossFunction<Batch> Loss>
Result evaluate(Model& model, const Data<Batch>& data, Loss&& loss, const Options& options = {},
                const Hooks& hooks = {}) {
  namespace training = detail::training;
  const auto task = training::make_task<Batch>(model, loss);
  return training::run_evaluation(task, training::erased(data), options, hooks,
                                  training::prepare_device_of(task, options).world);
}

/// The `Options::settings` of the run that `options.resume` names, or nothing if no run would be
/// resumed. It is a collective, and reads the whole save.
std::optional<std::map<std::string, std::string>> resumed_settings(const Options& options,
                                                                   const dist::World& world);

}  // namespace train
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/train/fit.ipp"
#endif
