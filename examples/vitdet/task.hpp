#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "../common/model_task.hpp"

namespace trainer {

struct BoxBatch {
  rt::Shape shape;
  std::vector<float> pixels;
  rt::models::FcosTargets targets;
  nlohmann::json findings = nlohmann::json::array();  ///< one for each image, in validation
};

template <class T, class Device>
class VitDetTask final
    : public ModelTask<rt::models::VitDetForObjectDetection<T, Device>, BoxBatch, Device> {
 public:
  using VitDetTask::ModelTask::ModelTask;

 private:
  BatchSums<Device> forward(const BoxBatch& batch, Split split) const override {
    const auto output = this->model(rt::tensor<T, Device>(batch.shape, batch.pixels));
    BatchSums<Device> sums{rt::models::fcos_loss(output, batch.targets) * batch.targets.count()};
    if (split == Split::train) return sums;
    sums.findings = batch.findings;
    auto finding = sums.findings.begin();
    for (const std::vector<rt::Detection>& found : rt::models::detect(output)) {
      nlohmann::json& boxes = (*finding++)["boxes"] = nlohmann::json::array();
      for (const auto& [box, label, score] : found) {
        boxes.push_back({box.left, box.top, box.right, box.bottom, label, score});
      }
    }
    return sums;
  }
};

/// Set by train_vitdet.cu, in a build with CUDA.
inline std::unique_ptr<Task> (*make_vitdet_on_gpu)(const Options&, const rt::models::VitDetConfig&,
                                                   const std::vector<std::string>&) = nullptr;

}  // namespace trainer
