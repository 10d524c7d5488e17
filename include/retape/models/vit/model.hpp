// The Vision Transformer (Dosovitskiy et al., 2020) and DINOv2 (Oquab et al., 2023), with the
// configuration and parameter names of Hugging Face's.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "retape/models/common/construction.hpp"
#include "retape/models/common/position_grid.hpp"
#include "retape/models/vit/config.hpp"
#include "retape/nn/module.hpp"
#include "retape/nn/patch_embedding.hpp"
#include "retape/nn/transformer.hpp"
#include "retape/ops/concat.hpp"
#include "retape/ops/reductions.hpp"
#include "retape/tensor/checkpoint.hpp"
#include "retape/tensor/unary.hpp"

namespace retape {

namespace detail {

inline constexpr auto vit_block_names = std::to_array<nn::Rename>({
    {"attention.output", "attention.output.dense"},
    {"attention", "attention.attention"},
    {"attention_norm", "layernorm_before"},
    {"mlp_norm", "layernorm_after"},
    {"mlp.up", "intermediate.dense"},
    {"mlp.down", "output.dense"},
});

inline constexpr auto dinov2_block_names = std::to_array<nn::Rename>({
    {"attention.output", "attention.output.dense"},
    {"attention", "attention.attention"},
    {"attention_norm", "norm1"},
    {"mlp_norm", "norm2"},
    {"mlp.up", "mlp.fc1"},
    {"mlp.down", "mlp.fc2"},
    {"attention_scale", "layer_scale1.lambda1"},
    {"mlp_scale", "layer_scale2.lambda1"},
});

template <Floating T, DeviceTag Device>
struct VitBlock : nn::TransformerBlock<T, Device> {
  using nn::TransformerBlock<T, Device>::TransformerBlock;

  /// Only DINOv2's blocks scale their branches.
  std::span<const nn::Rename> renames() const {
    if (this->mlp_scale.defined()) return dinov2_block_names;
    return vit_block_names;
  }
};

}  // namespace detail

namespace models {

/// Maps images [batch, channels, height, width] to tokens [batch, 1 + patches, hidden_size], class
/// token first. DINOv2 takes images of any size, and has no pooler.
template <Floating T, DeviceTag Device = Cpu>
struct Vit {
  VitConfig config;
  Parameter<T, Device> cls_token;
  Parameter<T, Device> mask_token;  ///< only DINOv2's pretraining reads it, but its files have it
  Parameter<T, Device> positions;
  nn::PatchEmbedding<T, Device> patches;
  nn::Dropout dropout;
  std::vector<detail::VitBlock<T, Device>> blocks;
  nn::LayerNorm<T, Device> norm;
  nn::Linear<T, Device> pooler;

  static constexpr nn::LayerStack layer_stack{"encoder.layer", {"embeddings"}};

  Vit() = default;
  explicit Vit(VitConfig settings, bool with_pooler = true)
      : config(std::move(settings)),
        cls_token(Parameter<T, Device>::zeros({1, 1, config.hidden_size})),
        patches(config.num_channels, config.hidden_size, config.patch_size),
        dropout{config.hidden_dropout_prob},
        norm(config.hidden_size, config.layer_norm_eps) {
    const Size2d grid = grid_of(config.image_size);
    require(config.num_hidden_layers >= 0, "Vit",
            "num_hidden_layers must not be negative, but it is ", config.num_hidden_layers);
    require(config.model_type == "vit" || config.is_dinov2(), "Vit", "model_type '",
            config.model_type, "' is not supported; it must be 'vit' or 'dinov2'");
    positions = Parameter<T, Device>::zeros({1, 1 + grid.height * grid.width, config.hidden_size});
    for (Index layer = 0; layer < config.num_hidden_layers; ++layer) {
      blocks.emplace_back(
          config.hidden_size, config.num_attention_heads, config.intermediate_size,
          nn::TransformerBlockOptions{
              .activation = config.hidden_act,
              .dropout = config.hidden_dropout_prob,
              .attention_dropout = config.attention_probs_dropout_prob,
              .drop_path = config.is_dinov2()
                               ? config.drop_path_rate
                               : detail::drop_path_at(layer, config.num_hidden_layers,
                                                      config.drop_path_rate),
              .layer_norm_eps = config.layer_norm_eps,
              .qkv_bias = config.qkv_bias,
              .layer_scale =
                  config.is_dinov2() ? std::optional(config.layerscale_value) : std::nullopt});
    }
    if (with_pooler && !config.is_dinov2())
      pooler = nn::Linear<T, Device>(config.hidden_size, config.hidden_size);
    detail::initialize_normally<T, Device>(*this, config.initializer_range);
    if (config.is_dinov2() && config.use_mask_token) {
      mask_token = Parameter<T, Device>::zeros({1, config.hidden_size});
      mask_token.requires_grad_(false);
    }
  }

  void visit(auto& member) {
    member("config", config);
    member("embeddings.cls_token", cls_token);
    member("embeddings.mask_token", mask_token);
    member("embeddings.position_embeddings", positions);
    member("embeddings.patch_embeddings.projection", patches);
    member("embeddings.dropout", dropout);
    member("encoder.layer", blocks);
    member("layernorm", norm);
    member("pooler.dense", pooler);
  }

  /// With `interpolate_pos_encoding`, the images may have any size.
  Tensor<T, Device> operator()(const Tensor<T, Device>& images,
                               bool interpolate_pos_encoding = false) const {
    return norm(encode(images, interpolate_pos_encoding));
  }

  /// Computes Hugging Face's `pooler_output` from this model's result.
  Tensor<T, Device> pool(const Tensor<T, Device>& tokens) const {
    if (config.is_dinov2()) return tokens.select(1, 0);
    require(pooler.weight.defined(), "Vit", "it was constructed without a pooler");
    return tanh(pooler(tokens.select(1, 0)));
  }

  /// Returns the tokens before the final norm.
  Tensor<T, Device> encode(const Tensor<T, Device>& images,
                           bool interpolate_pos_encoding = false) const {
    return detail::run_blocks(blocks, config.gradient_checkpointing,
                              embeddings(images, interpolate_pos_encoding));
  }

  /// Returns the class token of this model's result, [batch, hidden_size]. The last block computes
  /// no other.
  Tensor<T, Device> embed(const Tensor<T, Device>& images,
                          bool interpolate_pos_encoding = false) const {
    return norm(detail::run_blocks_for(nn::Token::first, blocks, config.gradient_checkpointing,
                                       embeddings(images, interpolate_pos_encoding)));
  }

  /// Changes the model's image size, and interpolates its positions. This replaces their parameter,
  /// so call it before making lists of parameters and optimizers.
  void resize(Size2d size) {
    detail::resize_positions(positions, grid_of(config.image_size), grid_of(size));
    config.image_size = size;
  }

 private:
  Tensor<T, Device> embeddings(const Tensor<T, Device>& images,
                               bool interpolate_pos_encoding) const {
    const Shape image{config.num_channels, config.image_size.height, config.image_size.width};
    require(images.dim() == 4 && images.size(1) == config.num_channels, "Vit", "images of shape ",
            images.shape(), " must be a batch of ", image);
    const Size2d size(images.size(2), images.size(3));
    require(interpolate_pos_encoding || config.is_dinov2() || size == config.image_size, "Vit",
            "images of shape ", images.shape(), " must be a batch of ", image,
            "; for another size, pass interpolate_pos_encoding or call resize");
    const auto table = detail::resampled_positions<T, Device>(positions, grid_of(config.image_size),
                                                              grid_of(size));
    const Tensor<T, Device> x = patches(images);
    return dropout(concat({cls_token.expand({x.size(0), 1, -1}), x}, 1) + table);
  }

  Size2d grid_of(Size2d size) const { return detail::patch_grid(size, config.patch_size, "Vit"); }
};

/// Maps images to logits [batch, num_labels], from the class token. DINOv2's head also reads the
/// mean of the patches.
template <Floating T, DeviceTag Device = Cpu>
struct VitForImageClassification {
  Vit<T, Device> vit;
  nn::Linear<T, Device> classifier;

  VitForImageClassification() = default;
  explicit VitForImageClassification(const VitConfig& settings)
      : vit(settings, false),
        classifier(
            detail::normal_linear<T, Device>(settings.hidden_size * (settings.is_dinov2() ? 2 : 1),
                                             settings.num_labels, settings.initializer_range)),
        dinov2_(settings.is_dinov2()) {
    detail::check_labels(settings.num_labels, settings.id2label, "VitForImageClassification");
  }

  const VitConfig& config() const { return vit.config; }
  void resize(Size2d size) { vit.resize(size); }

  void visit(auto& member) {
    member("is_dinov2", dinov2_);  // first, so that a clone has it before it names the rest
    member(dinov2_ ? "dinov2" : "vit", vit);
    member("classifier", classifier);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& images,
                               bool interpolate_pos_encoding = false) const {
    if (!dinov2_) return classifier(vit.embed(images, interpolate_pos_encoding));
    const Tensor<T, Device> tokens = vit(images);
    const Tensor<T, Device> patches = mean(tokens.slice(1, 1), 1);
    return classifier(concat({tokens.select(1, 0), patches}, 1));
  }

 private:
  bool dinov2_ = false;
};

}  // namespace models
}  // namespace retape
