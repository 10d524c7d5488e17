// The base of the trainers' tasks, and the choice of their precision and device.
#pragma once

#include <algorithm>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <retape/nn.hpp>
#include <retape/train.hpp>

#include "pixels.hpp"
#include "task.hpp"

namespace trainer {

using rt::train::Metrics;

/// Returns the summed cross-entropy, and in validation counts the right answers as "correct".
template <rt::Floating T, rt::DeviceTag Device>
rt::Tensor<float, Device> classification_loss(const rt::Tensor<T, Device>& logits,
                                              const std::vector<Index>& labels, Metrics& metrics) {
  const auto targets = rt::tensor<Index, Device>({labels.size()}, labels);
  rt::Tensor<float, Device> loss =
      rt::cross_entropy(logits, targets, {.reduction = rt::Reduction::sum});
  if (metrics.split() == Split::val) {
    metrics.count("correct", rt::sum(rt::argmax(logits, -1) == targets));
  }
  return loss;
}

/// The same for a `head` over a vocabulary, whose logits are never all in memory.
template <rt::Floating T, rt::DeviceTag Device>
rt::Tensor<float, Device> token_loss(const rt::nn::Linear<T, Device>& head,
                                     const rt::Tensor<T, Device>& states,
                                     const std::vector<Index>& labels, Metrics& metrics) {
  const bool validating = metrics.split() == Split::val;
  rt::Tensor<Index, Device> likeliest;
  rt::Tensor<float, Device> loss = head.cross_entropy(
      states, rt::tensor<Index>({labels.size()}, labels),
      {.reduction = rt::Reduction::sum, .predictions = validating ? &likeliest : nullptr});
  if (validating) {
    metrics.count("correct",
                  rt::sum(likeliest == rt::tensor<Index, Device>({labels.size()}, labels)));
  }
  return loss;
}

/// A task that only has to supply its forward pass.
template <rt::nn::Module Model, CountedBatch Batch, rt::DeviceTag Device>
class ModelTask : public Task<Batch> {
 public:
  using Loss = rt::Tensor<float, Device>;
  using AnyTask::loaded;
  using AnyTask::source;

  /// `may_be_new` has globs for the parameters that a folder may lack, such as a new head.
  ModelTask(const auto& config, std::vector<std::string> may_be_new)
      : model(config), may_be_new_(std::move(may_be_new)) {}

  rt::ParameterList parameters() final { return rt::nn::parameters(model); }

  rt::io::LoadReport load(const std::string& folder, const std::string& new_head) final {
    source = folder;
    rt::io::LoadPretrainedOptions options{.may_be_new = may_be_new_};
    if (!new_head.empty()) options.skip = {new_head};
    const rt::ParameterList skipped = parameters().matching(new_head);
    rt::io::LoadReport report = rt::io::load_pretrained(model, folder, options);
    loaded = parameters().filter([&](const rt::AnyParameter& parameter) {
      const std::string& name = parameter.name();
      return std::ranges::count(report.missing, name) == 0 &&
             std::ranges::count(report.misshapen, name, &rt::io::MisshapenTensor::name) == 0 &&
             std::ranges::count(skipped, parameter) == 0;
    });
    after_load();
    return report;
  }

  void save(const std::string& folder) final {
    rt::empty_cache<Device>();  // or the export's copies would come on top of a step's peak
    try {
      rt::io::save_pretrained(model, folder, {.originals = source});
    } catch (const rt::Error& error) {  // a source that has gone must not cost the export
      rt::io::save_pretrained(model, folder);
      std::cerr << "warning: any frozen 16-bit weights are exported rounded: " << error.what()
                << '\n';
    }
  }

  rt::ParameterList add_lora(const rt::nn::LoraOptions& options) final {
    return rt::nn::add_lora(model, options);
  }

  rt::ParameterList load_adapter(const std::string& folder) final {
    return rt::io::load_adapter(model, folder);
  }

  void save_adapter(const std::string& folder, const rt::io::SaveAdapterOptions& options) final {
    rt::io::save_adapter(model, folder, options);
  }

  void predict(const Data<Batch>& data, const Options& options) final {
    const auto lines = [&](const Batch& batch) {
      std::vector<nlohmann::json> values = predictions(batch);
      for (std::size_t row = 0; row < values.size(); ++row) {
        values[row] = data.prediction(batch, row, values[row]);
      }
      return values;
    };
    before_predicting();
    rt::train::predict<Device>(model, pinned(data.to_predict()), lines, options);
  }

  rt::train::Result run(rt::optim::Optimizer* optimizer, rt::train::Data<Batch> data,
                        const Options& options, const rt::train::Hooks& hooks) final {
    data.train = pinned(data.train);
    data.val = pinned(data.val);
    const auto loss = [&](const Batch& batch, Metrics& metrics) {
      return rt::train::SummedLoss(forward(batch, metrics));
    };
    if (optimizer == nullptr) return rt::train::evaluate(model, data, loss, options, hooks);
    rt::nn::train(model);  // a task may have predicted something while it was loading
    return rt::train::fit(model, *optimizer, data, loss, options, hooks);
  }

 protected:
  /// Returns the sum of the losses of the batch's items.
  virtual Loss forward(const Batch& batch, Metrics& metrics) const = 0;
  /// Returns a value for each sample of a batch of --predict.
  virtual std::vector<nlohmann::json> predictions(const Batch& /*batch*/) const { return {}; }
  /// Worker threads call it, to make a batch's large arrays ready for the device.
  virtual void pin(Batch& /*batch*/) const {}
  virtual void after_load() {}
  virtual void before_predicting() {}

  Model model;

 private:
  rt::train::Dataset<Batch> pinned(rt::train::Dataset<Batch> set) const {
    if (!set.batch) return set;
    set.batch = [this, prepare = set.batch](Samples samples, Index epoch) {
      Batch batch = prepare(samples, epoch);
      pin(batch);
      return batch;
    };
    return set;
  }

  std::vector<std::string> may_be_new_;
};

/// A `Kind<T, Device>`, with T as --precision asks.
template <template <class, class> class Kind, rt::DeviceTag Device, CountedBatch Batch,
          class Settings>
std::unique_ptr<Task<Batch>> make_task(const Options& options, const Settings& settings) {
  if (options.precision == "bf16") return std::make_unique<Kind<rt::bf16, Device>>(settings);
  if (options.precision == "fp16") return std::make_unique<Kind<rt::fp16, Device>>(settings);
  return std::make_unique<Kind<float, Device>>(settings);
}

/// `make_task` for a GPU. A `GpuTask` in a .cu file sets it, so that nvcc alone compiles those
/// models.
template <template <class, class> class Kind, CountedBatch Batch, class Settings>
inline std::unique_ptr<Task<Batch>> (*make_task_on_gpu)(const Options&, const Settings&) = nullptr;

}  // namespace trainer
