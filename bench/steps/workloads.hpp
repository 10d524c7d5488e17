// The models and batches that train_step times. torch_workloads.py has their twins.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <retape/retape.hpp>

namespace bench {

namespace rt = retape;

using Values = rt::Tensor<float>;
using Indices = rt::Tensor<rt::Index>;

/// workloads.py describes the fields.
struct WorkloadSpec {
  std::string model;
  rt::Index batch;
  rt::Index layers;
  rt::Index length;
  bool checkpointing;
};

struct Workload {
  rt::ParameterList parameters;
  std::vector<Values> batch;  ///< as floats, for the peer
  std::function<void(bool)> set_training;
  std::function<Values()> loss;
};

inline Workload vit(const WorkloadSpec& spec) {
  rt::models::VitConfig config = rt::models::vit_preset(spec.model);
  config.image_size = spec.length;
  config.num_hidden_layers = spec.layers;
  config.gradient_checkpointing = spec.checkpointing;
  const auto model = std::make_shared<rt::models::VitForImageClassification<float>>(config);
  const Values images =
      rt::randn<float>({spec.batch, config.num_channels, spec.length, spec.length});
  const Indices labels = rt::randint(0, config.num_labels, {spec.batch});
  return {rt::nn::parameters(*model),
          {images, rt::cast<float>(labels)},
          [](bool) {},
          [=] { return rt::cross_entropy((*model)(images), labels); }};
}

inline rt::models::BertConfig bert_config(const WorkloadSpec& spec) {
  rt::models::BertConfig config{.hidden_size = 384, .intermediate_size = 1536};
  config.num_hidden_layers = spec.layers;
  config.max_position_embeddings = std::max(config.max_position_embeddings, spec.length);
  config.gradient_checkpointing = spec.checkpointing;
  return config;
}

struct TokenClassifier {
  rt::models::Bert<float> encoder;
  rt::nn::Linear<float> head;

  void visit(auto& member) {
    member("bert", encoder);
    member("head", head);
  }
};

inline Workload bert(const WorkloadSpec& spec) {
  const rt::models::BertConfig config = bert_config(spec);
  const auto model = std::make_shared<TokenClassifier>(
      rt::models::Bert<float>(config, false), rt::nn::Linear<float>(config.hidden_size, 2));
  const Indices ids = rt::randint(1, config.vocab_size, {spec.batch, spec.length});
  const Indices labels = rt::randint(0, 2, {ids.numel()});
  return {rt::nn::parameters(*model),
          {rt::cast<float>(ids), rt::cast<float>(labels)},
          [=](bool training) { rt::nn::train(*model, training); },
          [=] {
            const Values logits = model->head(model->encoder({ids, ids == 0}));
            return rt::cross_entropy(logits.flatten(0, 1), labels);
          }};
}

inline Workload masked_lm(const WorkloadSpec& spec) {
  const rt::models::BertConfig config = bert_config(spec);
  const auto model = std::make_shared<rt::models::BertForMaskedLM<float>>(config);
  const Indices ids = rt::randint(1, config.vocab_size, {spec.batch, spec.length});
  const rt::Index masked = ids.numel() * 15 / 100;
  const Indices positions = rt::topk(rt::rand<float>({ids.numel()}), masked).indices;
  const Indices labels = rt::randint(1, config.vocab_size, {masked});
  return {rt::nn::parameters(*model),
          {rt::cast<float>(ids), rt::cast<float>(positions), rt::cast<float>(labels)},
          [=](bool training) { rt::nn::train(*model, training); },
          [=] { return rt::cross_entropy((*model)({ids, ids == 0}, positions), labels); }};
}

inline Workload workload_of(const WorkloadSpec& spec) {
  rt::manual_seed(0);
  if (spec.model == "bert") return bert(spec);
  return spec.model == "masked-lm" ? masked_lm(spec) : vit(spec);
}

}  // namespace bench
