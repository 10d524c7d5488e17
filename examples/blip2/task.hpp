// train_blip2's model and loss.
#pragma once

#include <string>
#include <vector>

#include <retape/data/padding.hpp>
#include <retape/models/blip2/model.hpp>

#include "../common/model_task.hpp"
#include "../common/predictions.hpp"

namespace trainer {

struct CaptionBatch {
  Pixels pixels;  ///< [samples, 3, side, side]
  rt::data::PaddedRows ids;
  std::vector<Index> positions;  ///< in `ids`, whose successors are a caption's
  std::vector<Index> successors;
  std::vector<Index> to_caption;          ///< rows, in validation
  std::vector<nlohmann::json> image_ids;  ///< of those rows
  std::vector<ImageToPredict> to_predict;

  Index items() const { return std::ssize(positions); }
};

struct Blip2Settings {
  rt::models::Blip2Config config;
  Index image_size;
  std::string language_model;
  bool train_decoder;
  std::vector<Index> prompt;
  rt::models::GenerateOptions generation;
};

template <rt::Floating T, rt::DeviceTag Device>
class Blip2Task final
    : public ModelTask<rt::models::Blip2ForConditionalGeneration<T, Device>, CaptionBatch, Device> {
 public:
  explicit Blip2Task(const Blip2Settings& settings)
      : Blip2Task::ModelTask(settings.config, {}), settings_(settings) {
    auto& decoder = this->model.language_model;
    if (!settings.train_decoder) rt::nn::freeze(decoder);
    this->source = settings.language_model;
    if (this->source.empty()) return;
    rt::io::load_pretrained(decoder, this->source);
    this->loaded = this->parameters().matching("language_model.*");
  }

 private:
  void after_load() override {
    if (settings_.config.vision_config.image_size != settings_.image_size) {
      this->model.resize(settings_.image_size);
    }
  }

  static rt::Tensor<Index, Device> on_device(const std::vector<Index>& values) {
    return rt::tensor<Index, Device>({values.size()}, values);
  }

  void pin(CaptionBatch& batch) const override { batch.pixels.pin<T, Device>(); }

  rt::Tensor<float, Device> forward(const CaptionBatch& batch, Metrics& metrics) const override {
    const Index side = settings_.image_size;
    const auto images = batch.pixels.upload<T, Device>({batch.ids.rows, 3, side, side});
    const auto ids = on_device(batch.ids.values).reshape({batch.ids.rows, batch.ids.length});
    rt::Tensor<float, Device> loss = token_loss(
        this->model.language_model.head, this->model.hidden_states(images, ids, batch.positions),
        batch.successors, metrics);
    if (batch.to_caption.empty()) return loss;
    const auto captions =
        this->model.generate(rt::index_select(images, 0, on_device(batch.to_caption)),
                             settings_.prompt, settings_.generation);
    for (std::size_t k = 0; k < captions.size(); ++k) {
      metrics.record("captions", {{"image_id", batch.image_ids[k]}, {"tokens", captions[k]}});
    }
    return loss;
  }

  std::vector<nlohmann::json> predictions(const CaptionBatch& batch) const override {
    const Index side = settings_.image_size;
    const auto images = batch.pixels.upload<T, Device>({batch.to_predict.size(), 3, side, side});
    const auto captions = this->model.generate(images, settings_.prompt, settings_.generation);
    return std::vector<nlohmann::json>(captions.begin(), captions.end());
  }

  Blip2Settings settings_;
};

}  // namespace trainer
