#pragma once

#include <algorithm>
#include <any>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "task.hpp"

namespace trainer {

/// What a forward pass leaves on the device. All but the loss is for validation only.
template <class Device>
struct BatchSums {
  rt::Tensor<float, Device> loss;
  rt::Tensor<Index, Device> correct{};
  rt::Tensor<float, Device> predictions{};
  rt::Tensor<float, Device> targets{};
  nlohmann::json findings{};
};

template <class T, class Device>
BatchSums<Device> classification_sums(const rt::Tensor<T, Device>& logits,
                                      const std::vector<Index>& labels, Split split) {
  const auto targets = rt::tensor<Index, Device>({labels.size()}, labels);
  const auto loss = rt::cross_entropy(logits, targets, {.reduction = rt::Reduction::sum});
  if (split == Split::train) return {loss};
  return {loss, rt::sum(rt::argmax(logits, -1) == targets)};
}

/// A task that only has to supply its forward pass over an `Input`.
template <class Model, class Input, class Device>
class ModelTask : public Task {
 public:
  /// `may_be_new` has globs for the parameters that a folder may lack, such as a new head.
  ModelTask(const auto& config, std::vector<std::string> may_be_new)
      : model(config), may_be_new_(std::move(may_be_new)) {}

  rt::ParameterList parameters() final { return rt::nn::parameters(model); }

  rt::io::LoadReport load(const std::string& folder) override {
    source = folder;
    return rt::io::load_pretrained(model, folder, {.may_be_new = may_be_new_});
  }

  void save(const std::string& folder) final {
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

  void train(const Batch& batch, const MicroBatch& part, rt::dist::DataParallel& parallel) final {
    const Number sum = run(batch, Split::train).loss;
    const Number mean = sum / std::max<Index>(batch.items, 1) * part.loss_scale;
    batch_sums_.push_back({sum.detach()});
    if (part.last) {
      parallel.backward(mean, part.weight);
    } else {
      parallel.accumulate(mean, part.weight);
    }
  }

  void validate(const Batch& batch) final {
    const rt::NoGrad no_grad;
    batch_sums_.push_back(run(batch, Split::val));
  }

  Sums take_sums() final {
    Sums sums;
    sums.items = static_cast<double>(std::exchange(items_, 0));
    for (const BatchSums<Device>& batch : std::exchange(batch_sums_, {})) {
      sums.loss += batch.loss.item();
      if (batch.correct.defined()) sums.correct += static_cast<double>(batch.correct.item());
      for (const nlohmann::json& finding : batch.findings) sums.findings.push_back(finding);
      if (!batch.predictions.defined()) continue;
      std::ranges::copy(batch.predictions.to_vector(), std::back_inserter(sums.predictions));
      std::ranges::copy(batch.targets.to_vector(), std::back_inserter(sums.targets));
    }
    return sums;
  }

  rt::MemoryStats memory() const final { return rt::memory_stats<Device>(); }
  void reset_peak_memory() const final { rt::reset_peak_memory_stats<Device>(); }

 protected:
  virtual BatchSums<Device> forward(const Input& input, Split split) const = 0;

  Model model;
  std::string source;  ///< the folder that weights came from

 private:
  using Number = rt::Tensor<float, Device>;

  BatchSums<Device> run(const Batch& batch, Split split) {
    rt::nn::train(model, split == Split::train);
    items_ += batch.items;
    return forward(std::any_cast<const Input&>(batch.input), split);
  }

  std::vector<std::string> may_be_new_;
  std::vector<BatchSums<Device>> batch_sums_;
  Index items_ = 0;
};

/// A `Kind<T, Device>`, with T as --precision asks.
template <template <class, class> class Kind, class Device, class... Arguments>
std::unique_ptr<Task> make_task(const Options& options, const Arguments&... arguments) {
  if (options.precision == "bf16") return std::make_unique<Kind<rt::bf16, Device>>(arguments...);
  if (options.precision == "fp16") return std::make_unique<Kind<rt::fp16, Device>>(arguments...);
  return std::make_unique<Kind<float, Device>>(arguments...);
}

}  // namespace trainer
