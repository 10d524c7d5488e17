// The Vision Transformer, with the configuration and parameter names of Hugging Face's.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "retape/nn/module.hpp"
#include "retape/nn/patch_embedding.hpp"
#include "retape/nn/transformer.hpp"
#include "retape/ops/concat.hpp"
#include "retape/tensor/checkpoint.hpp"

namespace retape {

namespace models {

/// The defaults are ViT-Base/16.
struct VitConfig {
  Index image_size = 224;
  Index patch_size = 16;
  Index num_channels = 3;
  Index hidden_size = 768;
  Index num_hidden_layers = 12;
  Index num_attention_heads = 12;
  Index intermediate_size = 3072;
  Index num_labels = 1000;
  double hidden_dropout_prob = 0;
  double attention_probs_dropout_prob = 0;
  /// Of the last block; it rises evenly from 0 at the first.
  double drop_path_rate = 0;
  double layer_norm_eps = 1e-12;
  /// The deviation of the normal initial weights.
  double initializer_range = 0.02;
  /// Makes each block a checkpointed segment.
  bool gradient_checkpointing = false;
};

/// `vit-mnist`, `vit-tiny`, `vit-small` or `vit-base`.
inline VitConfig vit_preset(std::string_view name) {
  if (name == "vit-mnist") {
    return {.image_size = 28,
            .patch_size = 7,
            .num_channels = 1,
            .hidden_size = 64,
            .num_hidden_layers = 4,
            .num_attention_heads = 4,
            .intermediate_size = 128,
            .num_labels = 10};
  }
  if (name == "vit-tiny") {
    return {.hidden_size = 192, .num_attention_heads = 3, .intermediate_size = 768};
  }
  if (name == "vit-small") {
    return {.hidden_size = 384, .num_attention_heads = 6, .intermediate_size = 1536};
  }
  require(name == "vit-base", "vit_preset", "'", name,
          "' is unknown; choose vit-mnist, vit-tiny, vit-small or vit-base");
  return {};
}

}  // namespace models

namespace detail {

template <Floating T, DeviceTag Device>
struct VitBlock : nn::TransformerBlock<T, Device> {
  using nn::TransformerBlock<T, Device>::TransformerBlock;

  static constexpr auto renames = std::to_array<nn::Rename>({
      {"attention.output", "attention.output.dense"},
      {"attention", "attention.attention"},
      {"attention_norm", "layernorm_before"},
      {"mlp_norm", "layernorm_after"},
      {"mlp.up", "intermediate.dense"},
      {"mlp.down", "output.dense"},
  });
};

/// Normal weights and zero biases. Norms, whose weights have one axis, stay as they are.
/// It makes no ParameterList, which would hide that an enclosing `visit` forgot the module.
template <Floating T, DeviceTag Device>
void initialize_normally(nn::Module auto& module, double stddev) {
  for (const auto& [name, state] : members_of(module).parameters) {
    Parameter<T, Device> parameter;
    Access::state(parameter) = state;
    if (parameter.dim() > 1) nn::init::normal_(parameter, 0, stddev);
    if (name.ends_with("bias")) nn::init::constant_(parameter, 0);
  }
}

}  // namespace detail

namespace models {

/// Images [batch, channels, size, size] to tokens [batch, 1 + patches, width], class token first.
template <Floating T, DeviceTag Device = Cpu>
struct Vit {
  VitConfig config;
  Parameter<T, Device> cls_token;
  Parameter<T, Device> positions;
  nn::PatchEmbedding<T, Device> patches;
  nn::Dropout dropout;
  std::vector<detail::VitBlock<T, Device>> blocks;
  nn::LayerNorm<T, Device> norm;

  Vit() = default;
  explicit Vit(const VitConfig& settings)
      : config(settings),
        cls_token(zeros<T, Device>({1, 1, config.hidden_size})),
        patches(config.num_channels, config.hidden_size, config.patch_size),
        dropout{config.hidden_dropout_prob},
        norm(config.hidden_size, config.layer_norm_eps) {
    const Index side = config.image_size / config.patch_size;
    require(side > 0, "Vit", "images of size ", config.image_size, " are smaller than a patch of ",
            config.patch_size);
    require(config.num_hidden_layers >= 0, "Vit",
            "num_hidden_layers must not be negative, but it is ", config.num_hidden_layers);
    positions = zeros<T, Device>({1, 1 + side * side, config.hidden_size});
    const auto last = static_cast<double>(std::max<Index>(config.num_hidden_layers - 1, 1));
    for (Index layer = 0; layer < config.num_hidden_layers; ++layer) {
      blocks.emplace_back(
          config.hidden_size, config.num_attention_heads, config.intermediate_size,
          nn::TransformerBlockOptions{
              .dropout = config.hidden_dropout_prob,
              .attention_dropout = config.attention_probs_dropout_prob,
              .drop_path = config.drop_path_rate * static_cast<double>(layer) / last,
              .layer_norm_eps = config.layer_norm_eps});
    }
    detail::initialize_normally<T, Device>(*this, config.initializer_range);
  }

  void visit(auto& member) {
    member("config", config);
    member("embeddings.cls_token", cls_token);
    member("embeddings.position_embeddings", positions);
    member("embeddings.patch_embeddings.projection", patches);
    member("embeddings.dropout", dropout);
    member("encoder.layer", blocks);
    member("layernorm", norm);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& images) const {
    return norm(encode(images));
  }

  /// The tokens before the final norm.
  Tensor<T, Device> encode(const Tensor<T, Device>& images) const {
    const Shape image{config.num_channels, config.image_size, config.image_size};
    require(images.dim() == 4 && images.shape().slice(1, 4) == image, "Vit", "images of shape ",
            images.shape(), " must be a batch of ", image);
    Tensor<T, Device> x = patches(images);
    x = dropout(concat({cls_token.expand({x.size(0), 1, -1}), x}, 1) + positions);
    for (const auto& block : blocks) {
      x = config.gradient_checkpointing ? checkpoint([&] { return block(x); }) : block(x);
    }
    return x;
  }
};

/// Images to logits [batch, num_labels], from the class token.
template <Floating T, DeviceTag Device = Cpu>
struct VitForImageClassification {
  Vit<T, Device> vit;
  nn::Linear<T, Device> classifier;

  VitForImageClassification() = default;
  explicit VitForImageClassification(const VitConfig& config)
      : vit(config), classifier(config.hidden_size, config.num_labels) {
    detail::initialize_normally<T, Device>(classifier, config.initializer_range);
  }

  void visit(auto& member) {
    member("vit", vit);
    member("classifier", classifier);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& images) const {
    return classifier(vit.norm(vit.encode(images).select(1, 0)));
  }
};

}  // namespace models
}  // namespace retape
