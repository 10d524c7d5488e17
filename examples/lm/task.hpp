// train_lm's models, their loss and their predictions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <retape/models/gpt2/model.hpp>
#include <retape/models/llama/model.hpp>

#include "../common/model_task.hpp"

namespace trainer {

struct LmBatch {
  static constexpr Index ignored = -100;

  std::vector<Index> ids{};
  std::vector<Index> labels{};
  std::vector<Index> lengths{};
  Index padded_length = 0;  ///< 0 if the rows are packed

  // A batch of --predict has these instead.
  std::vector<Index> samples{};
  std::vector<std::vector<Index>> prompts{};

  Index items() const { return std::ssize(labels) - std::ranges::count(labels, ignored); }
};

template <class Config>
struct LmSettings {
  Config config;
  rt::models::GenerateOptions generation;
  std::uint64_t seed;
};

template <rt::nn::Module Model, rt::DeviceTag Device>
class LmTask final : public ModelTask<Model, LmBatch, Device> {
 public:
  template <class Config>
  explicit LmTask(const LmSettings<Config>& settings)
      : LmTask::ModelTask(settings.config, {}),
        generation_(settings.generation),
        seed_(settings.seed) {}

 private:
  rt::Tensor<float, Device> forward(const LmBatch& batch, Metrics& /*metrics*/) const override {
    const bool packed = batch.padded_length == 0;
    const rt::Shape shape =
        packed ? rt::Shape{batch.ids.size()} : rt::Shape{batch.lengths.size(), batch.padded_length};
    return this->model.loss(
        rt::tensor<Index, Device>(shape, batch.ids), rt::tensor<Index>(shape, batch.labels),
        packed ? rt::SequenceOffsets::from_lengths(batch.lengths) : rt::SequenceOffsets(),
        rt::Reduction::sum);
  }

  /// Each row samples from a generator of its own, so its text depends on no batch size or rank.
  std::vector<nlohmann::json> predictions(const LmBatch& batch) const override {
    std::vector<std::size_t> rows;
    std::vector<std::vector<Index>> prompts;
    std::vector<rt::Generator> generators;
    for (std::size_t row = 0; row < batch.prompts.size(); ++row) {
      const std::vector<Index>& prompt = batch.prompts[row];
      if (prompt.empty() || std::ssize(prompt) > this->model.max_length()) continue;
      rows.push_back(row);
      prompts.push_back(prompt);
      generators.emplace_back(seed_, batch.samples[row]);
    }
    rt::models::GenerateOptions options = generation_;
    options.generators = generators;
    const auto completions = this->model.generate(prompts, options);
    std::vector<nlohmann::json> values(batch.prompts.size());
    for (std::size_t k = 0; k < rows.size(); ++k) values[rows[k]] = completions[k];
    return values;
  }

  rt::models::GenerateOptions generation_;
  std::uint64_t seed_;
};

template <class T, class Device>
using LlamaTask = LmTask<rt::models::LlamaForCausalLM<T, Device>, Device>;

template <class T, class Device>
using Gpt2Task = LmTask<rt::models::Gpt2ForCausalLM<T, Device>, Device>;

}  // namespace trainer
