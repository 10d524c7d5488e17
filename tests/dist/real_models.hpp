// The library's models, tiny and without dropout, with the losses of the five founding cases.
#pragma once

#include <vector>

#include "dist/stand_ins.hpp"

namespace retape::testing {

template <class T, class Model>
struct Real {
  using Element = T;

  explicit Real(const auto& config) : model(config) {
    for (const AnyParameter& parameter : nn::parameters(model)) {  // zeros would hide their paths
      Parameter<T> weight = parameter.as<T>();
      weight.copy_((weight + randn<T>(weight.shape()) * 0.1).detach());
    }
  }

  virtual ~Real() = default;

  void visit(auto& member) { member("", model); }
  virtual double weight(const Pass& pass) const { return pass.rows.weight(); }
  bool checkpoints(const Pass& pass) const { return checkpointed && pass.ranks; }

  static Tensor<T> images(const Pass& pass, Index side) {
    return pass.rows.of(shared_randn<T>({batch_size, 3, side, side}, pass.step));
  }

  mutable Model model;
  bool checkpointed = true;
};

template <class Config>
Config small_tower(Index layers) {
  Config config;
  config.hidden_size = width;
  config.num_hidden_layers = layers;
  config.num_attention_heads = 2;
  if constexpr (requires { config.intermediate_size; }) config.intermediate_size = 4 * width;
  if constexpr (requires { config.vocab_size; }) config.vocab_size = vocabulary;
  if constexpr (requires { config.patch_size; }) {
    config.image_size = 4;
    config.patch_size = 1;
  }
  if constexpr (requires { config.hidden_dropout_prob; }) {
    config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0;
  }
  return config;
}

/// The stem and the first of three image blocks are frozen.
template <bool local_loss>
struct RealClip : Real<double, models::Clip<double>> {
  RealClip()
      : Real(models::ClipConfig{small_tower<models::ClipTextConfig>(2),
                                small_tower<models::ClipVisionConfig>(3), 6}) {
    model.config.text_config.eos_token_id = 1;
    model.lock_image(3);
  }

  Tensor<double> loss(const Pass& pass) const {
    model.config.gradient_checkpointing = checkpoints(pass);
    const Tensor<Index> ids = pad(pass.tokens(), {0, 1}, 1);
    if (!pass.ranks) {
      const Tensor<double> logits = model(images(pass, 4), ids);
      const Tensor<Index> own = arange<Index>(batch_size);
      return (cross_entropy(logits, own) + cross_entropy(logits.transpose(0, 1), own)) / 2;
    }
    const Tensor<double> embedded = model.embed_images(images(pass, 4));
    return dist::contrastive_loss(*pass.ranks, embedded, model.embed_texts(ids),
                                  exp(model.logit_scale).eval(), {.local_loss = local_loss});
  }
};

template <class T>
struct RealBlip2 : Real<T, models::Blip2ForConditionalGeneration<T>> {
  RealBlip2() : RealBlip2::Real(config()) { nn::freeze(this->model.language_model); }

  static models::Blip2Config config() {
    models::Blip2Config all{small_tower<models::Blip2VisionConfig>(3),
                            small_tower<models::Blip2QFormerConfig>(2),
                            small_tower<models::OptConfig>(2), 2};
    all.qformer_config.use_qformer_text_input = true;
    all.text_config.ffn_dim = all.text_config.max_position_embeddings = 2 * width;
    all.text_config.dropout = 0;
    return all;
  }

  Tensor<Wide<T>> loss(const Pass& pass) const {
    this->model.config.gradient_checkpointing = this->checkpoints(pass);
    this->model.language_model.config.gradient_checkpointing = this->checkpoints(pass);
    return cross_entropy(this->model(this->images(pass, 4), pass.tokens()).flatten(0, 1),
                         pass.tokens(1).flatten());
  }
};

/// Three calls of one encoder.
struct RealSiamese : Real<double, models::Bert<double>> {
  RealSiamese() : Real(small_tower<models::BertConfig>(2)) {}

  Tensor<double> loss(const Pass& pass) const {
    model.config.gradient_checkpointing = checkpoints(pass);
    const auto encode = [&](int text) {
      return model.embed({pass.tokens(text)}, models::Pooling::pooler);
    };
    const Tensor<double> anchor = encode(0);
    const Tensor<double> near = cosine_similarity(anchor, encode(1));
    return mean(square(1 - near + cosine_similarity(anchor, encode(2))));
  }
};

/// Every third image has no object.
struct RealVitDet : Real<double, models::VitDetForObjectDetection<double>> {
  static constexpr Index side = 16;

  RealVitDet()
      : Real(models::VitDetConfig{.image_size = side,
                                  .pretrain_image_size = 8,
                                  .patch_size = 4,
                                  .hidden_size = 2 * width,
                                  .num_hidden_layers = 2,
                                  .num_attention_heads = 2,
                                  .window_size = 3,
                                  .window_block_indices = {0},
                                  .use_relative_position_embeddings = true,
                                  .pyramid_channels = 6,
                                  .head_layers = 2,
                                  .num_labels = 2}) {}

  models::FcosTargets targets(const Pass& pass) const {
    models::FcosTargets all(models::pyramid_levels(model.config(), side));
    for (Index row = pass.rows.first; row < pass.rows.first + pass.rows.count; ++row) {
      const auto end = static_cast<double>(6 + row + pass.step);
      all.add_image(std::vector<LabeledBox>(row % 3 == 0 ? 0 : 1, {{1, 2, end, end - 1}, row % 2}));
    }
    return all;
  }

  double weight(const Pass& pass) const override {
    return static_cast<double>(targets(pass).count());
  }

  Tensor<double> loss(const Pass& pass) const {
    model.backbone.config.gradient_checkpointing = checkpoints(pass);
    return models::fcos_loss(model(images(pass, side)), targets(pass));
  }
};

/// With a pooler, which masked language modelling does not use.
struct RealRoberta : Real<double, models::BertForMaskedLM<double>> {
  RealRoberta() : Real(config()) { model.bert.pooler = nn::Linear<double>(width, width); }

  static models::BertConfig config() {
    auto roberta = small_tower<models::BertConfig>(3);
    roberta.model_type = "roberta";
    roberta.pad_token_id = 1;
    return roberta;
  }

  Tensor<double> loss(const Pass& pass) const {
    model.bert.config.gradient_checkpointing = checkpoints(pass);
    return cross_entropy(model({pass.tokens()}).flatten(0, 1), pass.tokens(1).flatten());
  }
};

}  // namespace retape::testing
