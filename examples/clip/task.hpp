// train_clip's model and loss.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include <retape/data/padding.hpp>
#include <retape/dist.hpp>
#include <retape/models/clip/model.hpp>

#include "../common/chunks.hpp"
#include "../common/model_task.hpp"
#include "../common/predictions.hpp"

namespace trainer {

struct PairBatch {
  Pixels pixels;  ///< [pairs, channels, side, side]
  std::vector<std::vector<Index>> texts;
  std::vector<Index> labels;         ///< for zero-shot accuracy
  std::vector<nlohmann::json> keys;  ///< in validation, each pair's {image, caption}
  std::vector<ImageToPredict> to_predict;

  Index items() const { return std::ssize(texts); }
};

struct ClipSettings {
  rt::models::ClipConfig config;
  rt::dist::World world;
  Index image_size;
  Index chunk_size;
  bool local_loss;
  std::optional<Index> unlocked_groups;  ///< of a locked image tower
  /// For each class, its prompts.
  std::vector<std::vector<std::vector<Index>>> class_prompts;
};

template <rt::Floating T, rt::DeviceTag Device>
class ClipTask final : public ModelTask<rt::models::Clip<T, Device>, PairBatch, Device> {
 public:
  explicit ClipTask(const ClipSettings& settings)
      : ClipTask::ModelTask(settings.config, {}), settings_(settings) {
    if (settings.unlocked_groups) this->model.lock_image(*settings.unlocked_groups);
  }

  void after_load() override {
    if (settings_.config.vision_config.image_size != settings_.image_size) {
      this->model.resize(settings_.image_size);
    }
  }

  void after_step() override {
    if (this->model.logit_scale.requires_grad()) this->model.clamp_logit_scale();
    classes_ = {};
  }

 private:
  using Embeddings = rt::Tensor<float, Device>;

  void pin(PairBatch& batch) const override { batch.pixels.pin<T, Device>(); }

  rt::Tensor<float, Device> forward(const PairBatch& batch, Metrics& metrics) const override {
    const Index pairs = std::ssize(batch.texts);
    const Index side = settings_.image_size;
    const auto pixels = batch.pixels.upload<T, Device>(
        {pairs, settings_.config.vision_config.num_channels, side, side});
    const Embeddings images = in_chunks(pairs, settings_.chunk_size, [&](Index first, Index count) {
      return this->model.embed_images(pixels.narrow(0, first, count));
    });
    const Embeddings texts = embed(batch.texts);
    const Embeddings scale = rt::exp(this->model.logit_scale);
    if (metrics.split() == Split::train) {
      return rt::dist::contrastive_loss(settings_.world, images, texts, scale,
                                        {.local_loss = settings_.local_loss}) *
             pairs;
    }
    metrics.gather("first", images * scale);
    metrics.gather("second", texts);
    for (const nlohmann::json& keys : batch.keys) metrics.record("keys", keys);
    if (!batch.labels.empty()) {
      const auto labels = rt::tensor<Index, Device>({pairs}, batch.labels);
      metrics.count("correct", rt::sum(rt::argmax(rt::linear(images, classes()), 1) == labels));
    }
    return rt::zeros<float, Device>({});  // retrieval.hpp takes the loss over the whole set
  }

  /// Gives each image's logits for the classes or, if there are none, its embedding.
  std::vector<nlohmann::json> predictions(const PairBatch& batch) const override {
    const Index side = settings_.image_size;
    const rt::Shape shape{batch.to_predict.size(), settings_.config.vision_config.num_channels,
                          side, side};
    Embeddings outputs = this->model.embed_images(batch.pixels.upload<T, Device>(shape));
    if (!settings_.class_prompts.empty()) {
      const Embeddings scale = rt::exp(this->model.logit_scale);
      outputs = rt::linear(outputs, classes()) * scale;
    }
    return json_rows(outputs.to_vector(), outputs.size(1));
  }

  /// The run may have gone back to its best model since the last evaluation.
  void before_predicting() override { classes_ = {}; }

  Embeddings embed(std::span<const std::vector<Index>> texts) const {
    return in_chunks(std::ssize(texts), settings_.chunk_size, [&](Index first, Index count) {
      const rt::data::PaddedRows ids = rt::data::pad_rows(
          texts.subspan(first, count), settings_.config.text_config.eos_token_id);
      return this->model.embed_texts(rt::tensor<Index>({ids.rows, ids.length}, ids.values));
    });
  }

  /// The direction of each class's prompts.
  const Embeddings& classes() const {
    if (classes_.defined()) return classes_;
    std::vector<Embeddings> rows;
    for (const auto& prompts : settings_.class_prompts)
      rows.push_back(rt::sum(embed(prompts), 0, true));
    return classes_ = rt::normalize(rt::concat(rows, 0));
  }

  ClipSettings settings_;
  mutable Embeddings classes_;
};

}  // namespace trainer
