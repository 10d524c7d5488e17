// The model and the losses of --task siamese and contrastive.
#pragma once

#include <vector>

#include <retape/dist/ops/contrastive_loss.hpp>
#include <retape/models/bert/model.hpp>

#include "../common/chunks.hpp"
#include "../common/model_task.hpp"
#include "../common/predictions.hpp"
#include "batches.hpp"

namespace trainer {

template <rt::Floating T, rt::DeviceTag Device>
class PairTask final : public ModelTask<rt::models::Bert<T, Device>, TextPairs, Device> {
 public:
  explicit PairTask(const BertSettings& settings)
      : PairTask::ModelTask(settings.config, {"pooler.*"}), settings_(settings) {
    if (settings.pooling != rt::models::Pooling::pooler) rt::nn::freeze(this->model.pooler);
  }

 private:
  using Numbers = rt::Tensor<float, Device>;

  /// What cosines are multiplied by, as in sentence-transformers' MultipleNegativesRankingLoss.
  static constexpr float sharpness = 20;

  Numbers forward(const TextPairs& batch, Metrics& metrics) const override {
    if (settings_.world) return contrast(*settings_.world, batch, metrics);
    const Numbers first = embed(batch.first);
    const Numbers second = embed(batch.second);
    // A cosine may be negative, and so is no probability: its loss is the squared error.
    const Numbers cosines = rt::cosine_similarity(first, second);
    const Numbers scores = rt::tensor<float, Device>({batch.scores.size()}, batch.scores);
    metrics.gather("cosines", cosines);
    metrics.gather("scores", scores);
    return rt::sum(rt::square(cosines - scores));
  }

  Numbers contrast(const rt::dist::World& world, const TextPairs& batch, Metrics& metrics) const {
    const auto directions = [&](const TokenRows& texts) {
      return in_chunks(batch.items(), settings_.chunk_size, [&](Index first, Index count) {
        return Numbers(rt::normalize(embed(texts.part(first, count))));
      });
    };
    const Numbers first = directions(batch.first);
    const Numbers second = directions(batch.second);
    const Numbers scale = rt::full<float, Device>({}, sharpness);
    if (metrics.split() == Split::train) {
      return rt::dist::contrastive_loss(world, first, second, scale) * batch.items();
    }
    metrics.gather("first", first * scale);
    metrics.gather("second", second);
    for (const nlohmann::json& keys : batch.keys) metrics.record("keys", keys);
    return rt::zeros<float, Device>({});  // retrieval.hpp takes the loss over the whole set
  }

  std::vector<nlohmann::json> predictions(const TextPairs& batch) const override {
    return json_rows(embed(batch.first).to_vector(), settings_.config.hidden_size);
  }

  Numbers embed(const TokenRows& texts) const {
    return rt::cast<float>(this->model.embed(texts.on<Device>(), settings_.pooling));
  }

  BertSettings settings_;
};

}  // namespace trainer
