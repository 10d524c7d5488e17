// The settings of ViTDet, and its presets.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "retape/models/vit/config.hpp"

namespace retape::models {

/// The backbone's fields have Hugging Face's names and defaults. The detector's are retape's own.
struct VitDetConfig {
  /// The size that the tables of relative positions are made for. Images may have any size.
  Size2d image_size = 224;
  /// The size that the table of absolute positions is made for.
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
  /// The last block's rate. The rate rises evenly from 0 at the first block.
  double drop_path_rate = 0;
  double layer_norm_eps = 1e-6;
  /// The standard deviation of the normal initial weights.
  double initializer_range = 0.02;

  /// The channels of every level of the pyramid, and of the head.
  Index pyramid_channels = 256;
  /// The number of 3x3 convolutions in the head.
  Index head_layers = 4;
  Index num_labels = 80;
  /// Empty, or a name for each of the `num_labels` classes.
  std::vector<std::string> id2label{};

  /// Makes each block, and each level with its pass through the head, a checkpointed segment.
  bool gradient_checkpointing = false;
  /// The config.json that this was read from, if any. An export keeps its other keys.
  std::string source_json{};
};

/// Returns the config of the ViTDet that a plain ViT's weights fit. It has relative positions, and
/// windows of 14 in all blocks but the last of each quarter.
VitDetConfig vitdet_from(const VitConfig& vit);

/// `name` is `vitdet-mini`, `vitdet-tiny`, `vitdet-small` or `vitdet-base`.
VitDetConfig vitdet_preset(std::string_view name);

}  // namespace retape::models

#ifndef RETAPE_COMPILED
#include "retape/models/vitdet/config.ipp"
#endif
