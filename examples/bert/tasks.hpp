// The three losses of train_bert.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include <retape/models/bert/heads.hpp>

#include "../common/model_task.hpp"

namespace trainer {

struct BertSettings {
  rt::models::BertConfig config;
  rt::models::Pooling pooling;
};

/// Texts end to end, with no padding.
struct TokenRows {
  std::vector<Index> ids;
  std::vector<Index> types;  ///< as many as the ids, or none for zeros
  std::vector<Index> lengths;

  void add(const std::vector<Index>& text) {
    ids.insert(ids.end(), text.begin(), text.end());
    lengths.push_back(std::ssize(text));
  }

  template <rt::DeviceTag Device>
  rt::models::TokenBatch<Device> on() const {
    rt::models::TokenBatch<Device> batch{rt::tensor<Index, Device>({ids.size()}, ids)};
    if (!types.empty()) batch.token_type_ids = rt::tensor<Index, Device>({ids.size()}, types);
    batch.offsets = rt::SequenceOffsets::from_lengths(lengths);
    return batch;
  }
};

struct LabelledTexts {
  TokenRows texts;
  std::vector<Index> labels;

  Index items() const { return std::ssize(labels); }
};

template <rt::Floating T, rt::DeviceTag Device>
struct Classify final
    : ModelTask<rt::models::BertForSequenceClassification<T, Device>, LabelledTexts, Device> {
  explicit Classify(const BertSettings& settings)
      : Classify::ModelTask(settings.config, {"classifier.*", "*pooler.*"}) {
    if (settings.config.classifier_pooling != rt::models::Pooling::pooler) {
      rt::nn::freeze(this->model.bert.pooler);
    }
  }

  rt::Tensor<float, Device> forward(const LabelledTexts& batch, Metrics& metrics) const override {
    return classification_loss(this->model(batch.texts.on<Device>()), batch.labels, metrics);
  }

  /// RoBERTa's last layer reads a layer that is itself new, and so has no input of a lasting size.
  double head_input_norm(const Data<LabelledTexts>& data) override {
    const rt::models::BertConfig& config = this->model.config();
    if (config.is_roberta()) return 0;
    const rt::NoGrad no_grad;
    rt::nn::eval(this->model);
    std::vector<Index> samples(std::min<Index>(data.size(Split::train), 4));
    std::iota(samples.begin(), samples.end(), 0);
    const LabelledTexts batch = data.prepare(Split::train, samples, 0);
    double sum = 0;
    for (const T value :
         this->model.bert.embed(batch.texts.on<Device>(), config.classifier_pooling).to_vector()) {
      sum += std::abs(static_cast<float>(value));
    }
    return sum / static_cast<double>(batch.items());
  }
};

struct ScoredPairs {
  TokenRows first;
  TokenRows second;
  std::vector<float> scores;

  Index items() const { return std::ssize(scores); }
};

/// The squared error of a cosine, which may be negative and so is no probability.
template <rt::Floating T, rt::DeviceTag Device>
struct Siamese final : ModelTask<rt::models::Bert<T, Device>, ScoredPairs, Device> {
  explicit Siamese(const BertSettings& settings)
      : Siamese::ModelTask(settings.config, {"pooler.*"}), pooling(settings.pooling) {
    if (pooling != rt::models::Pooling::pooler) rt::nn::freeze(this->model.pooler);
  }

  rt::Tensor<float, Device> forward(const ScoredPairs& batch, Metrics& metrics) const override {
    using Numbers = rt::Tensor<float, Device>;
    const Numbers first = rt::cast<float>(this->model.embed(batch.first.on<Device>(), pooling));
    const Numbers second = rt::cast<float>(this->model.embed(batch.second.on<Device>(), pooling));
    const Numbers cosines = rt::cosine_similarity(first, second);
    const Numbers scores = rt::tensor<float, Device>({batch.scores.size()}, batch.scores);
    metrics.gather("cosines", cosines);
    metrics.gather("scores", scores);
    return rt::sum(rt::square(cosines - scores));
  }

  rt::models::Pooling pooling;
};

struct MaskedTexts {
  TokenRows texts;
  std::vector<Index> positions;  ///< among the tokens of all texts
  std::vector<Index> targets;

  Index items() const { return std::ssize(targets); }
};

template <rt::Floating T, rt::DeviceTag Device>
struct MaskedLm final : ModelTask<rt::models::BertForMaskedLM<T, Device>, MaskedTexts, Device> {
  explicit MaskedLm(const BertSettings& settings)
      : MaskedLm::ModelTask(settings.config, {"cls.*", "lm_head.*"}) {}

  rt::Tensor<float, Device> forward(const MaskedTexts& batch, Metrics& metrics) const override {
    const auto positions = rt::tensor<Index, Device>({batch.positions.size()}, batch.positions);
    return token_loss(this->model.decoder,
                      this->model.hidden_states(batch.texts.on<Device>(), positions), batch.targets,
                      metrics);
  }
};

}  // namespace trainer
