// train_vit's model and loss.
#pragma once

#include <string>
#include <vector>

#include <retape/models/vit/model.hpp>

#include "../common/model_task.hpp"
#include "../common/predictions.hpp"

namespace trainer {

struct ImageBatch {
  Pixels pixels;  ///< [samples, channels, height, width]
  std::vector<Index> labels;

  /// A batch of --predict has these instead of labels: what is wrong with each sample, or "".
  std::vector<Index> samples;
  std::vector<std::string> errors;

  Index items() const { return std::ssize(labels); }
};

struct VitSettings {
  rt::models::VitConfig config;
  rt::Size2d image_size;  ///< weights are loaded at the config's size, and then fitted to this one
};

template <rt::Floating T, rt::DeviceTag Device>
class VitClassification final
    : public ModelTask<rt::models::VitForImageClassification<T, Device>, ImageBatch, Device> {
 public:
  explicit VitClassification(const VitSettings& settings)
      : VitClassification::ModelTask(settings.config, {"classifier.*"}),
        size_(settings.image_size) {}

 private:
  void after_load() override {
    // DINOv2 interpolates its positions in each pass, as it does in transformers.
    const rt::models::VitConfig& config = this->model.config();
    if (config.image_size != size_ && !config.is_dinov2()) this->model.vit.resize(size_);
  }

  void pin(ImageBatch& batch) const override { batch.pixels.pin<T, Device>(); }

  rt::Tensor<float, Device> forward(const ImageBatch& batch, Metrics& metrics) const override {
    return classification_loss(logits_of(batch, batch.labels.size()), batch.labels, metrics);
  }

  std::vector<nlohmann::json> predictions(const ImageBatch& batch) const override {
    const rt::Tensor<float, Device> logits =
        rt::cast<float>(logits_of(batch, batch.samples.size()));
    return json_rows(logits.to_vector(), logits.size(1));
  }

  rt::Tensor<T, Device> logits_of(const ImageBatch& batch, std::size_t count) const {
    const rt::Shape shape{count, this->model.vit.config.num_channels, size_.height, size_.width};
    return this->model(batch.pixels.upload<T, Device>(shape));
  }

  rt::Size2d size_;
};

}  // namespace trainer
