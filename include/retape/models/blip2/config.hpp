// The settings of BLIP-2, and its presets.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "retape/models/opt/config.hpp"

namespace retape::models {

/// The fields have Hugging Face's names. The defaults are EVA's ViT-g/14.
struct Blip2VisionConfig {
  /// The side of the square images, in pixels.
  Index image_size = 224;
  Index patch_size = 14;
  Index hidden_size = 1408;
  Index num_hidden_layers = 39;
  Index num_attention_heads = 16;
  Index intermediate_size = 6144;
  nn::Activation hidden_act = nn::Activation::gelu;
  bool qkv_bias = true;
  double attention_dropout = 0;
  double layer_norm_eps = 1e-6;
};

/// The fields have Hugging Face's names and defaults.
struct Blip2QFormerConfig {
  Index hidden_size = 768;
  Index num_hidden_layers = 12;
  Index num_attention_heads = 12;
  Index intermediate_size = 3072;
  /// Layers whose number is a multiple of this attend to the image.
  Index cross_attention_frequency = 2;
  /// Gives each layer a second feed-forward network, for text, which captioning never uses.
  bool use_qformer_text_input = false;
  nn::Activation hidden_act = nn::Activation::gelu;
  double hidden_dropout_prob = 0.1;
  double attention_probs_dropout_prob = 0.1;
  double layer_norm_eps = 1e-12;
};

/// The fields have Hugging Face's names. The default language model is OPT-125M.
struct Blip2Config {
  Blip2VisionConfig vision_config{};
  Blip2QFormerConfig qformer_config{};
  OptConfig text_config{};
  Index num_query_tokens = 32;
  /// The token that holds the queries' places in transformers. retape's inputs leave it out.
  std::optional<Index> image_token_index{};
  /// The standard deviation of the normal initial weights, but for the language model's.
  double initializer_range = 0.02;
  /// Makes each block a checkpointed segment, in the language model too.
  bool gradient_checkpointing = false;
  /// The config.json that this was read from, if any. An export keeps its other keys.
  std::string source_json{};
};

/// `name` is `blip2-tiny` or `blip2-opt-2.7b`.
Blip2Config blip2_preset(std::string_view name);

}  // namespace retape::models

#ifndef RETAPE_COMPILED
#include "retape/models/blip2/config.ipp"
#endif
