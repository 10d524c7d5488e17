// The model and the losses of --task classify, regress and multilabel.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include <retape/models/bert/heads.hpp>
#include <retape/ops/losses.hpp>

#include "../common/model_task.hpp"
#include "../common/predictions.hpp"
#include "batches.hpp"
#include "head_units.hpp"

namespace trainer {

/// Adam moves a weight by about the rate in each step, whatever the size of the labels. So a
/// regression's head learns standardised labels, and takes on their own scale in an export.
template <rt::Floating T, rt::DeviceTag Device>
class TextTask final : public ModelTask<rt::models::BertForSequenceClassification<T, Device>,
                                        LabelledTexts, Device> {
 public:
  explicit TextTask(const BertSettings& settings)
      : TextTask::ModelTask(settings.config, {"classifier.*", "pre_classifier.*", "*pooler.*"}),
        task_(settings.task),
        labels_(settings.labels),
        trial_(settings.trial),
        log_odds_(settings.log_odds) {
    if (settings.config.classifier_pooling != rt::models::Pooling::pooler) {
      rt::nn::freeze(this->model.bert.pooler);
    }
  }

 private:
  using Numbers = rt::Tensor<float, Device>;
  using Head = rt::nn::Linear<T, Device>;

  Numbers forward(const LabelledTexts& batch, Metrics& metrics) const override {
    const rt::Tensor<T, Device> logits = this->model(batch.texts.on<Device>());
    if (task_ == "classify") return classification_loss(logits, batch.labels, metrics);
    std::vector<float> scaled;
    for (const double target : batch.targets) {
      scaled.push_back(static_cast<float>((target - scale_.mean) / scale_.deviation));
    }
    const Numbers outputs = rt::cast<float>(logits);
    const Numbers targets = rt::tensor<float, Device>(outputs.shape(), scaled);
    metrics.gather("outputs", outputs);
    metrics.gather("targets", targets);
    if (task_ == "multilabel") {
      return rt::binary_cross_entropy_with_logits(outputs, targets,
                                                  {.reduction = rt::Reduction::sum}) /
             static_cast<double>(outputs.size(1));
    }
    // The loss has its value in the labels' units, and the gradient of the standardised one.
    const Numbers loss = rt::sum(rt::square(outputs - targets));
    const Numbers change = loss - loss.detach();
    const Numbers value = loss.detach() * (scale_.deviation * scale_.deviation);
    return value + change;
  }

  std::vector<nlohmann::json> predictions(const LabelledTexts& batch) const override {
    const Numbers outputs = rt::cast<float>(this->model(batch.texts.on<Device>()));
    std::vector<float> values = outputs.to_vector();
    for (float& value : values) value = static_cast<float>(value * scale_.deviation + scale_.mean);
    return json_rows(values, outputs.size(1));
  }

  /// Where no pooler feeds the last layer, a new layer does, and its output has no lasting size.
  double head_input_norm(const Data<LabelledTexts>& data) override {
    if (!this->model.config().head_reads_pooler()) return 0;
    const rt::NoGrad no_grad;
    rt::nn::eval(this->model);
    std::vector<Index> samples(std::min<Index>(data.size(Split::train), 4));
    std::iota(samples.begin(), samples.end(), 0);
    const LabelledTexts batch = data.prepare(Split::train, samples, 0);
    double sum = 0;
    for (const T value : this->model.features(batch.texts.on<Device>()).to_vector()) {
      sum += std::abs(static_cast<float>(value));
    }
    return sum / static_cast<double>(batch.items());
  }

  void before_training(const rt::ParameterList& trained) override {
    Head& head = this->model.classifier;
    const bool is_new = std::ranges::count(trained, rt::AnyParameter(head.weight)) == 0;
    // A head that starts at even odds for many rare classes drives the encoder to one constant
    // output before its bias has moved, and then learns nothing.
    if (is_new && task_ == "multilabel") {
      head.bias.copy_(rt::tensor<float, Device>(head.bias.shape(), log_odds_));
    }
    if (task_ != "regress" || !head.weight.requires_grad() || !head.bias.requires_grad() ||
        head.lora_a.defined())
      return;
    scale_ = labels_;
    is_standardised_ = true;
    if (is_new) return;
    const std::optional<Line> fitted = line_for_head();
    const Line line = fitted.value_or(Line{});
    if (fitted) {
      this->start_lines = join("head        its values are far from the labels, so it starts as ",
                               line.slope, " x value + ", line.intercept, '\n');
    }
    const Head standardised =
        rescaled(line.slope / scale_.deviation, (line.intercept - scale_.mean) / scale_.deviation);
    head.weight.copy_(standardised.weight);
    head.bias.copy_(standardised.bias);
  }

  std::optional<Line> line_for_head() {
    const rt::NoGrad no_grad;
    rt::nn::eval(this->model);
    std::vector<float> values;
    std::vector<float> targets;
    for (const LabelledTexts& sample : std::exchange(trial_, {})) {
      const Numbers output = rt::cast<float>(this->model(sample.texts.template on<Device>()));
      values.push_back(output.item());
      targets.push_back(static_cast<float>(sample.targets[0]));
    }
    return line_to_labels(values, targets, labels_);
  }

  void write_notes(nlohmann::json& notes) const override {
    if (is_standardised_) notes["label_scale"] = {scale_.mean, scale_.deviation};
  }

  /// The save's head has the scale of the labels that its run began with.
  void read_notes(const nlohmann::json& notes) override {
    // A save need not hold a frozen head, so the one that has just been rescaled may have stayed.
    rt::require(notes.contains("label_scale") || !is_standardised_, "--resume",
                "the saved run's head was frozen; to train it, start from that run's model/");
    is_standardised_ = notes.contains("label_scale");
    if (!is_standardised_) return;
    scale_.mean = notes["label_scale"].at(0).get<double>();
    scale_.deviation = notes["label_scale"].at(1).get<double>();
  }

  void as_exported(const std::function<void()>& write) override {
    if (!is_standardised_) return write();
    Head other = rescaled(scale_.deviation, scale_.mean);
    std::swap(this->model.classifier, other);
    try {
      write();
    } catch (...) {
      std::swap(this->model.classifier, other);
      throw;
    }
    std::swap(this->model.classifier, other);
  }

  /// A head whose output is `factor` times the model's, plus `shift`. It is made from the masters.
  Head rescaled(double factor, double shift) const {
    const Head& head = this->model.classifier;
    Head result;
    result.weight = rt::Parameter<T, Device>::zeros(head.weight.shape());
    result.bias = rt::Parameter<T, Device>::zeros(head.bias.shape());
    result.weight.add_(head.weight, factor);
    result.bias.copy_(rt::full<float, Device>(head.bias.shape(), static_cast<float>(shift)));
    result.bias.add_(head.bias, factor);
    return result;
  }

  std::string task_;
  LabelScale labels_;
  std::vector<LabelledTexts> trial_;
  std::vector<float> log_odds_;
  bool is_standardised_ = false;
  LabelScale scale_;  ///< of the head's outputs
};

}  // namespace trainer
