#pragma once

#include <memory>
#include <string>
#include <vector>

#include "../common/model_task.hpp"

namespace trainer {

struct ImageBatch {
  std::vector<float> pixels;  ///< [samples, channels, height, width]
  std::vector<Index> labels;
};

template <class T, class Device>
class VitClassification final
    : public ModelTask<rt::models::VitForImageClassification<T, Device>, ImageBatch, Device> {
 public:
  /// Weights that are loaded have the size of `config`, and are then fitted to `size`.
  VitClassification(const rt::models::VitConfig& config, rt::Size2d size)
      : VitClassification::ModelTask(config, {"classifier.*"}), size_(size) {}

  rt::io::LoadReport load(const std::string& folder) override {
    rt::io::LoadReport report = VitClassification::ModelTask::load(folder);
    if (this->model.vit.config.image_size != size_) this->model.vit.resize(size_);
    return report;
  }

 private:
  BatchSums<Device> forward(const ImageBatch& batch, Split split) const override {
    const rt::Shape shape{batch.labels.size(), this->model.vit.config.num_channels, size_.height,
                          size_.width};
    return classification_sums(this->model(rt::tensor<T, Device>(shape, batch.pixels)),
                               batch.labels, split);
  }

  rt::Size2d size_;
};

/// Set by train_vit.cu, in a build with CUDA.
inline std::unique_ptr<Task> (*make_vit_on_gpu)(const Options&, const rt::models::VitConfig&,
                                                const rt::Size2d&) = nullptr;

}  // namespace trainer
