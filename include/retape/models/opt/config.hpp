// The settings of OPT.
#pragma once

#include <string>

#include "retape/nn/activation.hpp"

namespace retape::models {

/// The fields have Hugging Face's names. The defaults are OPT-125M.
struct OptConfig {
  Index vocab_size = 50272;
  Index hidden_size = 768;
  Index num_hidden_layers = 12;
  Index num_attention_heads = 12;
  Index ffn_dim = 3072;
  Index max_position_embeddings = 2048;
  Index pad_token_id = 1;
  Index bos_token_id = 2;
  Index eos_token_id = 2;
  nn::Activation activation_function = nn::Activation::relu;
  double dropout = 0.1;
  double attention_dropout = 0;
  /// The standard deviation of the normal initial weights.
  double init_std = 0.02;
  /// Makes each block a checkpointed segment.
  bool gradient_checkpointing = false;
  /// The config.json that this was read from, if any. An export keeps its other keys.
  std::string source_json{};
};

}  // namespace retape::models
