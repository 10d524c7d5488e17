// The settings of GPT-2.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "retape/nn/activation.hpp"

namespace retape::models {

/// The fields have Hugging Face's names. The defaults are the smallest GPT-2.
struct Gpt2Config {
  Index vocab_size = 50257;
  Index n_positions = 1024;
  Index n_embd = 768;
  Index n_layer = 12;
  Index n_head = 12;
  /// The MLP's width; by default, 4 * n_embd.
  std::optional<Index> n_inner{};
  nn::Activation activation_function = nn::Activation::gelu_tanh;
  double resid_pdrop = 0.1;
  double embd_pdrop = 0.1;
  double attn_pdrop = 0.1;
  double layer_norm_epsilon = 1e-5;
  bool tie_word_embeddings = true;
  std::vector<Index> eos_token_id{50256};
  /// The standard deviation of the normal initial weights.
  double initializer_range = 0.02;
  /// Makes each block a checkpointed segment.
  bool gradient_checkpointing = false;
  /// The config.json that this was read from, if any. An export keeps its other keys.
  std::string source_json{};

  Index max_length() const { return n_positions; }
};

}  // namespace retape::models
