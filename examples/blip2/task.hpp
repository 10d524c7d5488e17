#pragma once

#include <memory>
#include <string>
#include <vector>

#include <retape/data/padding.hpp>

#include "../common/model_task.hpp"

namespace trainer {

struct CaptionBatch {
  std::vector<float> pixels;  ///< [samples, 3, side, side]
  rt::data::PaddedRows ids;
  std::vector<Index> positions;  ///< in `ids`, whose successors are a caption's
  std::vector<Index> successors;
  std::vector<Index> to_caption;                      ///< rows, in validation
  nlohmann::json findings = nlohmann::json::array();  ///< one for each of those
};

struct Blip2Settings {
  rt::models::Blip2Config config;
  Index image_size;
  std::string language_model;
  bool train_decoder;
  std::vector<Index> prompt;
  rt::models::GenerateOptions generation;
};

template <class T, class Device>
class Blip2Task final
    : public ModelTask<rt::models::Blip2ForConditionalGeneration<T, Device>, CaptionBatch, Device> {
 public:
  explicit Blip2Task(const Blip2Settings& settings)
      : Blip2Task::ModelTask(settings.config, {}), settings_(settings) {
    auto& decoder = this->model.language_model;
    if (!settings.train_decoder) rt::nn::freeze(decoder);
    this->source = settings.language_model;
    if (!this->source.empty()) rt::io::load_pretrained(decoder, this->source);
  }

  rt::io::LoadReport load(const std::string& folder) override {
    rt::io::LoadReport report = Blip2Task::ModelTask::load(folder);
    if (settings_.config.vision_config.image_size != settings_.image_size) {
      this->model.resize(settings_.image_size);
    }
    return report;
  }

 private:
  static rt::Tensor<Index, Device> on_device(const std::vector<Index>& values) {
    return rt::tensor<Index, Device>({values.size()}, values);
  }

  BatchSums<Device> forward(const CaptionBatch& batch, Split split) const override {
    const Index side = settings_.image_size;
    const auto images = rt::tensor<T, Device>({batch.ids.rows, 3, side, side}, batch.pixels);
    const auto ids = on_device(batch.ids.values).reshape({batch.ids.rows, batch.ids.length});
    BatchSums<Device> sums = classification_sums(
        this->model(images, ids, on_device(batch.positions)), batch.successors, split);
    if (batch.to_caption.empty()) return sums;
    const auto captions =
        this->model.generate(rt::index_select(images, 0, on_device(batch.to_caption)),
                             settings_.prompt, settings_.generation);
    sums.findings = batch.findings;
    for (std::size_t k = 0; k < captions.size(); ++k) sums.findings[k]["tokens"] = captions[k];
    return sums;
  }

  Blip2Settings settings_;
};

/// Set by train_blip2.cu, in a build with CUDA.
inline std::unique_ptr<Task> (*make_blip2_on_gpu)(const Options&, const Blip2Settings&) = nullptr;

}  // namespace trainer
