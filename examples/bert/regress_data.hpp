// The labels of --task regress: one number for each sample.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include <retape/data/number.hpp>

#include "../common/model_classes.hpp"
#include "correlation.hpp"
#include "text_data.hpp"

namespace trainer {

class RegressData final : public TextData {
 public:
  RegressData(const Vocabulary& vocabulary, const rt::models::BertConfig& config,
              const TextTables& tables, const BertOptions& own, const Options& options)
      : TextData(vocabulary, tables, own, options),
        labels_{numbers(tables[0]), numbers(tables[1])} {
    const ModelClasses head =
        head_outputs(config, config.num_labels == 1 && has_head_for_samples(config), options);
    trained_head_ = head.trained && head.names.size() == 1 && !options.new_head;
    if (labels_[0].empty()) {
      rt::require(
          trained_head_ || !model_has_weights(options), "--model", options.model,
          " has no trained head with one output, so its values would be chance; give --train-data");
      return;
    }
    const auto count = static_cast<double>(labels_[0].size());
    double squares = 0;
    for (const double label : labels_[0]) scale_.mean += label / count;
    for (const double label : labels_[0]) squares += std::pow(label - scale_.mean, 2);
    scale_.deviation = std::sqrt(squares / count);
    rt::require(std::ranges::min(labels_[0]) < std::ranges::max(labels_[0]), options.train_data,
                "every sample has the label ", labels_[0][0], ", so there is nothing to learn");
    // An export holds the mean in a float, whose rounding must not hide the labels' differences.
    rt::require(scale_.deviation >= std::max(1 / largest, 1e-5 * std::abs(scale_.mean)),
                options.train_data, "its labels lie within about ", scale_.deviation, " of ",
                scale_.mean,
                ", which is too close for a model's 32-bit numbers; subtract their mean, or use a "
                "smaller unit");
  }

  void configure(BertSettings& settings) const override {
    if (!trained_head_ || settings.config.num_labels != 1) settings.config.id2label = {"LABEL_0"};
    settings.config.num_labels = 1;
    settings.config.problem_type = "regression";
    settings.labels = scale_;
    if (trained_head_) settings.trial = trial_batches();
  }

  bool keeps_trained_head() const override { return trained_head_; }
  std::string objective() const override { return "a number for each sample"; }
  std::string new_head() const override { return trained_head_ ? "" : "classifier.*"; }
  std::uint32_t checksum(Split split) const override {
    return with_texts(split, checksum_of(labels_[place_of(split)]));
  }

  std::string description() const override {
    if (labels_[0].empty()) return cut_texts();
    return join("labels      mean ", scale_.mean, ", standard deviation ", scale_.deviation,
                trained_head_ ? ", for the model's trained head\n" : "\n", cut_texts());
  }

  Scalars measures(const Totals& totals) const override {
    const std::vector<float> outputs = totals.gathered("outputs");
    const std::vector<float> targets = totals.gathered("targets");
    return {{"spearman", spearman(outputs, targets)}, {"pearson", pearson(outputs, targets)}};
  }

 private:
  /// The squares of such numbers still add up in a float.
  static constexpr double largest = 1e15;

  /// Up to 256 training samples, spread evenly over the labels' order. Each is a batch, so that
  /// they fit any memory that a step does.
  std::vector<LabelledTexts> trial_batches() const {
    std::vector<std::pair<double, Index>> order;
    for (const double label : labels_[0]) order.emplace_back(label, std::ssize(order));
    std::ranges::sort(order);
    const std::size_t count = std::min<std::size_t>(order.size(), 256);
    std::vector<LabelledTexts> batches;
    for (std::size_t k = 0; k < count; ++k) {
      const Index sample = order[k * (order.size() - 1) / (count - 1)].second;
      batches.push_back(prepare(Split::train, {&sample, 1}, 0));
    }
    return batches;
  }

  static std::vector<double> numbers(const TextTable& table) {
    std::vector<double> labels;
    for (Index row = 0; row < table.size(); ++row) {
      labels.push_back(rt::data::parse_number(table.label(row)).value_or(NAN));
      table.check(std::abs(labels.back()) <= largest, row, "the label ",
                  shown(table.label(row).substr(0, 40)), " is not a number from ", -largest, " to ",
                  largest);
    }
    return labels;
  }

  void add_label(LabelledTexts& batch, std::size_t set, Index sample) const override {
    batch.targets.push_back(labels_[set][sample]);
  }

  nlohmann::json answer(nlohmann::json line, const nlohmann::json& outputs,
                        const std::string& error) const override {
    line["value"] = error.empty() ? outputs[0] : nullptr;
    if (!error.empty()) line["error"] = error;
    return line;
  }

  std::array<std::vector<double>, 2> labels_;
  LabelScale scale_;
  bool trained_head_ = false;
};

}  // namespace trainer
