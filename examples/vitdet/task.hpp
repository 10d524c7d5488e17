// train_vitdet's model and loss.
#pragma once

#include <string>
#include <vector>

#include <retape/models/vitdet/detector.hpp>

#include "../common/model_task.hpp"
#include "../common/predictions.hpp"

namespace trainer {

struct BoxBatch {
  rt::Shape shape;
  Pixels pixels;
  rt::models::FcosTargets targets;
  std::vector<ImageToPredict> to_predict{};

  Index items() const { return targets.count(); }
};

struct VitDetSettings {
  rt::models::VitDetConfig config;
  std::vector<std::string> may_be_new;  ///< globs for the parameters that the folder may lack
};

template <rt::Floating T, rt::DeviceTag Device>
class VitDetTask final
    : public ModelTask<rt::models::VitDetForObjectDetection<T, Device>, BoxBatch, Device> {
 public:
  explicit VitDetTask(const VitDetSettings& settings)
      : VitDetTask::ModelTask(settings.config, settings.may_be_new) {}

 private:
  void pin(BoxBatch& batch) const override { batch.pixels.pin<T, Device>(); }

  rt::Tensor<float, Device> forward(const BoxBatch& batch, Metrics& metrics) const override {
    const auto output = this->model(batch.pixels.upload<T, Device>(batch.shape));
    rt::Tensor<float, Device> loss = rt::models::fcos_loss(output, batch.targets) * batch.items();
    if (metrics.split() == Split::train) return loss;
    for (const nlohmann::json& boxes : as_json(rt::models::detect(output)))
      metrics.record("boxes", boxes);
    return loss;
  }

  std::vector<nlohmann::json> predictions(const BoxBatch& batch) const override {
    return as_json(rt::models::detect(this->model(batch.pixels.upload<T, Device>(batch.shape))));
  }

  static std::vector<nlohmann::json> as_json(
      const std::vector<std::vector<rt::Detection>>& detections) {
    std::vector<nlohmann::json> images;
    for (const std::vector<rt::Detection>& found : detections) {
      nlohmann::json& boxes = images.emplace_back(nlohmann::json::array());
      for (const auto& [box, label, score] : found) {
        boxes.push_back({box.left, box.top, box.right, box.bottom, label, score});
      }
    }
    return images;
  }
};

}  // namespace trainer
