// The settings of CLIP, and its presets.
#pragma once

#include <string>
#include <string_view>

#include "retape/nn/activation.hpp"

namespace retape::models {

/// The fields have Hugging Face's names. The defaults of all three configs are ViT-B/32.
struct ClipTextConfig {
  Index vocab_size = 49408;
  Index hidden_size = 512;
  Index num_hidden_layers = 12;
  Index num_attention_heads = 8;
  Index intermediate_size = 2048;
  Index max_position_embeddings = 77;
  /// A text's embedding is taken at the first token that has this id.
  Index eos_token_id = 49407;
  nn::Activation hidden_act = nn::Activation::quick_gelu;
  double attention_dropout = 0;
  double layer_norm_eps = 1e-5;

  /// Old files give this as the end token, and transformers then reads a text at its highest id.
  static constexpr Index legacy_eos_token_id = 2;
};

/// The image tower's settings, with Hugging Face's names.
struct ClipVisionConfig {
  /// The side of the square images, in pixels.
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

/// The fields have Hugging Face's names. `projection_dim` is the width of both towers' embeddings.
struct ClipConfig {
  ClipTextConfig text_config{};
  ClipVisionConfig vision_config{};
  Index projection_dim = 512;
  /// The default is ln(1 / 0.07).
  double logit_scale_init_value = 2.6592;
  /// Makes each block a checkpointed segment.
  bool gradient_checkpointing = false;
  /// The config.json that this was read from, if any. An export keeps its other keys.
  std::string source_json{};
};

/// `name` is `clip-mnist`, `clip-vit-b-32`, `clip-vit-b-16` or `clip-vit-l-14`.
ClipConfig clip_preset(std::string_view name);

}  // namespace retape::models

#ifndef RETAPE_COMPILED
#include "retape/models/clip/config.ipp"
#endif
