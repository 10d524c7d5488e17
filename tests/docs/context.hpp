// What the samples of each page take for granted. It is declared only, since they are never run.
#pragma once

#include <iostream>

#include <retape/data/tokenizer.hpp>
#include <retape/io/pretrained.hpp>
#include <retape/train.hpp>
#ifdef RETAPE_EMULATED
#include <retape/cuda.hpp>
#else
#include <retape/retape.hpp>
#endif

namespace docs {

namespace rt = retape;
using Values = rt::Tensor<float>;
using Indices = rt::Tensor<rt::Index>;

struct Batch {
  Values images;
  Indices labels;
};

struct Model {
  rt::nn::Linear<float> layer;
  void visit(auto& member) { member("layer", layer); }
  Values operator()(const Values& x) const;
  Values loss(const Batch& batch) const;
};

extern Model model;
extern rt::optim::AdamW optimizer;
extern rt::dist::World world;
extern rt::dist::DataParallel parallel;
extern rt::MemoryBudget budget;
extern Values x, images, loss, weight, bias;
extern Indices ids, labels;
extern rt::Tensor<bool> padded;
extern rt::Index seed, epoch, i;

namespace on_annotations {
extern std::vector<rt::Index> places;
void use(const std::string& image, const std::string& text);
}  // namespace on_annotations

namespace on_architecture {
extern Values w1, w2, seed;
}  // namespace on_architecture

namespace on_data_parallel {
extern Values loss_a, loss_b;
extern rt::Index tokens_a, tokens_b;
extern Batch batch;
}  // namespace on_data_parallel

namespace on_data {
extern rt::Index first, end, mask_id, sample;
extern std::vector<bool> is_special;
extern std::vector<rt::Index> ids;
Batch make_batch(rt::Index number);
void train(const Batch& batch);
}  // namespace on_data

namespace on_gpu {
extern std::vector<float> pixels;
}  // namespace on_gpu

namespace on_memory_budget {
extern std::vector<Batch> batches;
}  // namespace on_memory_budget

namespace on_memory_limit {
extern std::vector<Batch> batches;
}  // namespace on_memory_limit

namespace on_models {
extern rt::models::VitForImageClassification<float> vit;
extern rt::models::BertForSequenceClassification<float> model;
}  // namespace on_models

namespace on_modules {
extern rt::nn::Linear<float> head;
extern rt::nn::Embedding<float> table;
}  // namespace on_modules

namespace on_ops {
extern Values query, key, value, residual;
}  // namespace on_ops

namespace on_recomputation {
extern std::vector<Model> blocks;
Values f();
}  // namespace on_recomputation

namespace on_resuming {
extern rt::optim::GradScaler scaler;
extern rt::dist::Sampler sampler;
extern rt::Index total_steps;
void train(const rt::dist::StepSamples& samples);
}  // namespace on_resuming

namespace on_tensors {
extern std::vector<double> values;
}  // namespace on_tensors

namespace on_readme {
Batch train_batch(rt::train::Samples samples, rt::Index epoch);
}  // namespace on_readme

namespace on_training {
extern int argc;
extern char** argv;
extern rt::train::Data<Batch> data;
extern rt::models::VitForImageClassification<float> vit;
Batch train_batch(rt::train::Samples samples, rt::Index epoch);
Batch val_batch(rt::train::Samples samples, rt::Index epoch);
}  // namespace on_training

namespace on_vision_models {
extern std::string folder;
extern Indices input_ids;
extern rt::Index height, width;
extern std::vector<std::vector<rt::LabeledBox>> batch;
}  // namespace on_vision_models

}  // namespace docs
