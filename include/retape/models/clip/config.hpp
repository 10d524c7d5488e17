#pragma once

#include <string>
#include <string_view>

#include "retape/nn/feed_forward.hpp"

namespace retape::models {

/// Hugging Face's fields. The defaults of all three configs are ViT-B/32.
struct ClipTextConfig {
  Index vocab_size = 49408;
  Index hidden_size = 512;
  Index num_hidden_layers = 12;
  Index num_attention_heads = 8;
  Index intermediate_size = 2048;
  Index max_position_embeddings = 77;
  /// A text's embedding is taken at the first of these.
  Index eos_token_id = 49407;
  nn::Activation hidden_act = nn::Activation::quick_gelu;
  double attention_dropout = 0;
  double layer_norm_eps = 1e-5;
};

/// Hugging Face's fields for the image tower.
struct ClipVisionConfig {
  /// The side of a square.
  Index image_size = 224;
  Index patch_size = 32;
  Index num_channels = 3;
  Index hidden_size = 768;
  Index num_hidden_layers = 12;
  Index num_attention_heads = 12;
  Index intermediate_size = 3072;
  nn::Activation hidden_act = nn::Activation::quick_gelu;
  double attention_dropout = 0;
  double layer_norm_eps = 1e-5;
};

/// Hugging Face's fields. `projection_dim` is the width of both towers' embeddings.
struct ClipConfig {
  ClipTextConfig text_config{};
  ClipVisionConfig vision_config{};
  Index projection_dim = 512;
  /// ln(1 / 0.07).
  double logit_scale_init_value = 2.6592;
  /// Makes each block a checkpointed segment.
  bool gradient_checkpointing = false;
  /// The config.json that this was read from, if any. An export keeps its other keys.
  std::string source_json{};
};

/// `clip-mnist`, `clip-vit-b-32`, `clip-vit-b-16` or `clip-vit-l-14`.
inline ClipConfig clip_preset(std::string_view name) {
  if (name == "clip-mnist") {
    return {.text_config = {.hidden_size = 64,
                            .num_hidden_layers = 2,
                            .num_attention_heads = 4,
                            .intermediate_size = 128},
            .vision_config = {.image_size = 28,
                              .patch_size = 7,
                              .hidden_size = 64,
                              .num_hidden_layers = 4,
                              .num_attention_heads = 4,
                              .intermediate_size = 128},
            .projection_dim = 64};
  }
  if (name == "clip-vit-b-32") return {};
  if (name == "clip-vit-b-16") return {.vision_config = {.patch_size = 16}};
  require(name == "clip-vit-l-14", "clip_preset", "'", name,
          "' is unknown; choose clip-mnist, clip-vit-b-32, clip-vit-b-16 or clip-vit-l-14");
  return {.text_config = {.hidden_size = 768, .num_attention_heads = 12, .intermediate_size = 3072},
          .vision_config = {.patch_size = 14,
                            .hidden_size = 1024,
                            .num_hidden_layers = 24,
                            .num_attention_heads = 16,
                            .intermediate_size = 4096},
          .projection_dim = 768};
}

}  // namespace retape::models
