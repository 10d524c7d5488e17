// train_vitdet's model and loss.
#pragma once

#include <string>
#include <vector>

#include <retape/models/vitdet/detector.hpp>

#include "../common/model_task.hpp"

namespace trainer {

struct BoxBatch {
  rt::Shape shape;
  Pixels pixels;
  rt::models::FcosTargets targets;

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
    for (const std::vector<rt::Detection>& found : rt::models::detect(output)) {
      nlohmann::json boxes = nlohmann::json::array();
      for (const auto& [box, label, score] : found) {
        boxes.push_back({box.left, box.top, box.right, box.bottom, label, score});
      }
      metrics.record("boxes", boxes);
    }
    return loss;
  }
};

}  // namespace trainer
