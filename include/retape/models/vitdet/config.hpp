#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "retape/models/vit/config.hpp"

namespace retape::models {

/// Hugging Face's fields and defaults, and then those of retape's detector.
struct VitDetConfig {
  /// What the tables of relative positions are made for. Images may have any size.
  Size2d image_size = 224;
  /// What the table of absolute positions is made for.
  Size2d pretrain_image_size = 224;
  Index patch_size = 16;
  Index num_channels = 3;
  Index hidden_size = 768;
  Index num_hidden_layers = 12;
  Index num_attention_heads = 12;
  Index mlp_ratio = 4;
  Index window_size = 0;
  /// The blocks that attend in windows. The others are global.
  std::vector<Index> window_block_indices{};
  /// The blocks that end in a bottleneck of convolutions.
  std::vector<Index> residual_block_indices{};
  bool use_absolute_position_embeddings = true;
  bool use_relative_position_embeddings = false;
  bool qkv_bias = true;
  nn::Activation hidden_act = nn::Activation::gelu;
  double dropout_prob = 0;
  /// Of the last block; it rises evenly from 0 at the first.
  double drop_path_rate = 0;
  double layer_norm_eps = 1e-6;
  /// The deviation of the normal initial weights.
  double initializer_range = 0.02;

  /// Of every level of the pyramid, and of the head.
  Index pyramid_channels = 256;
  /// The head's 3x3 convolutions.
  Index head_layers = 4;
  Index num_labels = 80;
  /// Empty, or a name for each of the `num_labels` classes.
  std::vector<std::string> id2label{};

  /// Makes each block, and each level with its pass through the head, a checkpointed segment.
  bool gradient_checkpointing = false;
  /// The config.json that this was read from, if any. An export keeps its other keys.
  std::string source_json{};
};

/// The ViTDet that a plain ViT's weights fit. It has relative positions, and windows of 14 in all
/// blocks but the last of each quarter.
inline VitDetConfig vitdet_from(const VitConfig& vit) {
  require(vit.intermediate_size % vit.hidden_size == 0, "vitdet_from", "intermediate_size ",
          vit.intermediate_size, " must be a multiple of hidden_size ", vit.hidden_size);
  VitDetConfig config{.image_size = vit.image_size,
                      .pretrain_image_size = vit.image_size,
                      .patch_size = vit.patch_size,
                      .num_channels = vit.num_channels,
                      .hidden_size = vit.hidden_size,
                      .num_hidden_layers = vit.num_hidden_layers,
                      .num_attention_heads = vit.num_attention_heads,
                      .mlp_ratio = vit.intermediate_size / vit.hidden_size,
                      .window_size = 14,
                      .use_relative_position_embeddings = true,
                      .qkv_bias = vit.qkv_bias,
                      .hidden_act = vit.hidden_act,
                      .drop_path_rate = 0.1,
                      .layer_norm_eps = vit.layer_norm_eps};
  const Index layers = vit.num_hidden_layers;
  for (Index layer = 0; layer < layers; ++layer) {
    if (4 * layer / layers == 4 * (layer + 1) / layers)
      config.window_block_indices.push_back(layer);
  }
  return config;
}

/// `vitdet-mini`, `vitdet-tiny`, `vitdet-small` or `vitdet-base`.
inline VitDetConfig vitdet_preset(std::string_view name) {
  if (name == "vitdet-mini") {
    return {.image_size = {240, 320},
            .hidden_size = 128,
            .num_hidden_layers = 4,
            .num_attention_heads = 4,
            .window_size = 5,
            .window_block_indices = {0, 2},
            .use_relative_position_embeddings = true,
            .pyramid_channels = 48,
            .head_layers = 2};
  }
  require(name == "vitdet-tiny" || name == "vitdet-small" || name == "vitdet-base", "vitdet_preset",
          "'", name, "' is unknown; choose vitdet-mini, vitdet-tiny, vitdet-small or vitdet-base");
  VitDetConfig config = vitdet_from(vit_preset("vit" + std::string(name.substr(name.find('-')))));
  config.image_size = 1024;
  config.layer_norm_eps = 1e-6;
  return config;
}

}  // namespace retape::models
