// The three losses of train_bert.
#pragma once

#include <algorithm>
#include <any>
#include <cmath>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include <retape/data/padding.hpp>

#include "../common/model_task.hpp"

namespace trainer {

struct TokenRows {
  rt::data::PaddedRows ids{};
  std::vector<Index> types{};  ///< as many as the ids, or none for zeros

  template <class Device>
  rt::models::TokenBatch<Device> on() const {
    const rt::Shape shape{ids.rows, ids.length};
    rt::models::TokenBatch<Device> batch{rt::tensor<Index, Device>(shape, ids.values)};
    if (ids.has_padding) batch.key_padding_mask = rt::tensor<bool, Device>(shape, ids.is_padding);
    if (!types.empty()) batch.token_type_ids = rt::tensor<Index, Device>(shape, types);
    return batch;
  }
};

struct LabelledTexts {
  TokenRows texts;
  std::vector<Index> labels;
};

template <class T, class Device>
struct Classify final
    : ModelTask<rt::models::BertForSequenceClassification<T, Device>, LabelledTexts, Device> {
  explicit Classify(const rt::models::BertConfig& config)
      : Classify::ModelTask(config, {"classifier.*", "*pooler.*"}) {
    if (config.classifier_pooling != rt::models::Pooling::pooler) {
      rt::nn::freeze(this->model.bert.pooler);
    }
  }

  BatchSums<Device> forward(const LabelledTexts& batch, Split split) const override {
    return classification_sums(this->model(batch.texts.on<Device>()), batch.labels, split);
  }

  /// RoBERTa's last layer reads a layer that is itself new, and so has no input of a lasting size.
  double head_input_norm(const Data& data) override {
    const rt::models::BertConfig& config = this->model.config();
    if (config.is_roberta()) return 0;
    const rt::NoGrad no_grad;
    rt::nn::eval(this->model);
    std::vector<Index> samples(std::min<Index>(data.size(Split::train), 4));
    std::iota(samples.begin(), samples.end(), 0);
    const Batch batch = data.prepare(Split::train, samples, 0);
    const TokenRows& texts = std::any_cast<const LabelledTexts&>(batch.input).texts;
    double sum = 0;
    for (const T value :
         this->model.bert.embed(texts.on<Device>(), config.classifier_pooling).to_vector()) {
      sum += std::abs(static_cast<float>(value));
    }
    return sum / static_cast<double>(batch.items);
  }
};

struct ScoredPairs {
  TokenRows first;
  TokenRows second;
  std::vector<float> scores;
};

/// The squared error of a cosine, which may be negative and so is no probability.
template <class T, class Device>
struct Siamese final : ModelTask<rt::models::Bert<T, Device>, ScoredPairs, Device> {
  Siamese(const rt::models::BertConfig& config, rt::models::Pooling kind)
      : Siamese::ModelTask(config, {"pooler.*"}), pooling(kind) {
    if (pooling != rt::models::Pooling::pooler) rt::nn::freeze(this->model.pooler);
  }

  BatchSums<Device> forward(const ScoredPairs& batch, Split split) const override {
    using Numbers = rt::Tensor<float, Device>;
    const Numbers first = rt::cast<float>(this->model.embed(batch.first.on<Device>(), pooling));
    const Numbers second = rt::cast<float>(this->model.embed(batch.second.on<Device>(), pooling));
    const Numbers cosines = rt::cosine_similarity(first, second);
    const Numbers scores = rt::tensor<float, Device>({batch.scores.size()}, batch.scores);
    const Numbers loss = rt::sum(rt::square(cosines - scores));
    if (split == Split::train) return {loss};
    return {.loss = loss, .predictions = cosines, .targets = scores};
  }

  rt::models::Pooling pooling;
};

struct MaskedTexts {
  TokenRows texts;
  std::vector<Index> positions;  ///< row * length + column
  std::vector<Index> targets;
};

template <class T, class Device>
struct MaskedLm final : ModelTask<rt::models::BertForMaskedLM<T, Device>, MaskedTexts, Device> {
  explicit MaskedLm(const rt::models::BertConfig& config)
      : MaskedLm::ModelTask(config, {"cls.*", "lm_head.*"}) {}

  BatchSums<Device> forward(const MaskedTexts& batch, Split split) const override {
    const auto positions = rt::tensor<Index, Device>({batch.positions.size()}, batch.positions);
    return classification_sums(this->model(batch.texts.on<Device>(), positions), batch.targets,
                               split);
  }
};

struct BertTask {
  std::string name;
  rt::models::BertConfig config;
  rt::models::Pooling pooling;  ///< of siamese
};

template <class Device>
std::unique_ptr<Task> make_bert(const Options& options, const BertTask& task) {
  if (task.name == "mlm") return make_task<MaskedLm, Device>(options, task.config);
  if (task.name == "siamese") return make_task<Siamese, Device>(options, task.config, task.pooling);
  return make_task<Classify, Device>(options, task.config);
}

/// Set by train_bert.cu, in a build with CUDA.
inline std::unique_ptr<Task> (*make_bert_on_gpu)(const Options&, const BertTask&) = nullptr;

}  // namespace trainer
