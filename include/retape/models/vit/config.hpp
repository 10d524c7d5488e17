// The settings of ViT and DINOv2, and their presets.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "retape/core/size2d.hpp"
#include "retape/nn/activation.hpp"

namespace retape::models {

/// The defaults are ViT-Base/16.
struct VitConfig {
  Size2d image_size = 224;
  Index patch_size = 16;
  Index num_channels = 3;
  Index hidden_size = 768;
  Index num_hidden_layers = 12;
  Index num_attention_heads = 12;
  Index intermediate_size = 3072;
  nn::Activation hidden_act = nn::Activation::gelu;
  bool qkv_bias = true;
  double hidden_dropout_prob = 0;
  double attention_probs_dropout_prob = 0;
  /// The last block's rate. It rises evenly from 0 at the first block; DINOv2's blocks all have it.
  double drop_path_rate = 0;
  double layer_norm_eps = 1e-12;
  /// The standard deviation of the normal initial weights.
  double initializer_range = 0.02;
  Index num_labels = 1000;
  /// Empty, or a name for each of the `num_labels` classes.
  std::vector<std::string> id2label{};
  /// Makes each block a checkpointed segment.
  bool gradient_checkpointing = false;
  /// The config.json that this was read from, if any. An export keeps its other keys.
  std::string source_json{};
  /// "vit" or "dinov2".
  std::string model_type = "vit";
  /// For DINOv2: the initial factor of each branch, and whether the weights have a mask token.
  double layerscale_value = 1;
  bool use_mask_token = true;

  bool is_dinov2() const { return model_type == "dinov2"; }
};

/// `name` is `vit-mnist`, `vit-tiny`, `vit-small` or `vit-base`.
VitConfig vit_preset(std::string_view name);

}  // namespace retape::models

#ifndef RETAPE_COMPILED
#include "retape/models/vit/config.ipp"
#endif
