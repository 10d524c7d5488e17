// The models and the losses of --task tokens and mlm.
#pragma once

#include <algorithm>
#include <vector>

#include <retape/models/bert/heads.hpp>

#include "../common/model_task.hpp"
#include "../common/predictions.hpp"
#include "batches.hpp"

namespace trainer {

template <rt::Floating T, rt::DeviceTag Device>
class TagTask final
    : public ModelTask<rt::models::BertForTokenClassification<T, Device>, MarkedTokens, Device> {
 public:
  explicit TagTask(const BertSettings& settings)
      : TagTask::ModelTask(settings.config, {"classifier.*"}) {}

 private:
  rt::Tensor<float, Device> forward(const MarkedTokens& batch, Metrics& metrics) const override {
    const rt::Tensor<T, Device> logits = logits_of(batch);
    if (metrics.split() == Split::val) {
      metrics.gather("predicted", rt::argmax(logits, -1));
      metrics.gather("tags", rt::tensor<Index>({batch.targets.size()}, batch.targets));
      metrics.gather("words", rt::tensor<Index>({batch.words.size()}, batch.words));
    }
    return classification_loss(logits, batch.targets, metrics);
  }

  /// Gives each sample the logits of each of its words.
  std::vector<nlohmann::json> predictions(const MarkedTokens& batch) const override {
    const rt::Tensor<float, Device> logits = rt::cast<float>(logits_of(batch));
    const std::vector<nlohmann::json> rows = json_rows(logits.to_vector(), logits.size(1));
    std::vector<nlohmann::json> samples;
    auto next = rows.begin();
    for (const Index words : batch.words) {
      const std::vector<nlohmann::json> own(next, next + words);
      next += words;
      samples.emplace_back();
      if (std::ranges::none_of(own, &nlohmann::json::is_null)) samples.back() = own;
    }
    return samples;
  }

  rt::Tensor<T, Device> logits_of(const MarkedTokens& batch) const {
    return this->model(batch.texts.on<Device>(),
                       rt::tensor<Index, Device>({batch.positions.size()}, batch.positions));
  }
};

template <rt::Floating T, rt::DeviceTag Device>
struct MaskedLm final : ModelTask<rt::models::BertForMaskedLM<T, Device>, MarkedTokens, Device> {
  explicit MaskedLm(const BertSettings& settings)
      : MaskedLm::ModelTask(settings.config, {"cls.*", "lm_head.*", "vocab_*"}) {}

  rt::Tensor<float, Device> forward(const MarkedTokens& batch, Metrics& metrics) const override {
    const auto positions = rt::tensor<Index, Device>({batch.positions.size()}, batch.positions);
    return token_loss(this->model.decoder,
                      this->model.hidden_states(batch.texts.on<Device>(), positions), batch.targets,
                      metrics);
  }
};

}  // namespace trainer
