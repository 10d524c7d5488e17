// train_vit's model and loss.
#pragma once

#include <vector>

#include <retape/models/vit/model.hpp>

#include "../common/model_task.hpp"

namespace trainer {

struct ImageBatch {
  Pixels pixels;  ///< [samples, channels, height, width]
  std::vector<Index> labels;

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
    if (this->model.vit.config.image_size != size_) this->model.vit.resize(size_);
  }

  void pin(ImageBatch& batch) const override { batch.pixels.pin<T, Device>(); }

  rt::Tensor<float, Device> forward(const ImageBatch& batch, Metrics& metrics) const override {
    const rt::Shape shape{batch.labels.size(), this->model.vit.config.num_channels, size_.height,
                          size_.width};
    return classification_loss(this->model(batch.pixels.upload<T, Device>(shape)), batch.labels,
                               metrics);
  }

  rt::Size2d size_;
};

}  // namespace trainer
