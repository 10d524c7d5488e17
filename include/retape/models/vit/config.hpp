#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "retape/core/size2d.hpp"
#include "retape/nn/feed_forward.hpp"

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
  /// Of the last block; it rises evenly from 0 at the first.
  double drop_path_rate = 0;
  double layer_norm_eps = 1e-12;
  /// The deviation of the normal initial weights.
  double initializer_range = 0.02;
  Index num_labels = 1000;
  /// Empty, or a name for each of the `num_labels` classes.
  std::vector<std::string> id2label{};
  /// Makes each block a checkpointed segment.
  bool gradient_checkpointing = false;
  /// The config.json that this was read from, if any. An export keeps its other keys.
  std::string source_json{};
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

}  // namespace retape::models
