// The settings of Llama, Mistral, Qwen2 and Qwen3.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "retape/nn/activation.hpp"
#include "retape/ops/rotary.hpp"

namespace retape::models {

/// The fields have Hugging Face's names. The defaults are Llama 7B.
struct LlamaConfig {
  /// "llama" or "mistral"; "qwen2", whose queries, keys and values have biases; or "qwen3", which
  /// normalises each head's queries and keys.
  std::string model_type = "llama";
  Index vocab_size = 32000;
  Index hidden_size = 4096;
  Index intermediate_size = 11008;
  Index num_hidden_layers = 32;
  Index num_attention_heads = 32;
  /// By default, as many as `num_attention_heads`.
  std::optional<Index> num_key_value_heads{};
  /// By default, `hidden_size / num_attention_heads`.
  std::optional<Index> head_dim{};
  nn::Activation hidden_act = nn::Activation::silu;
  Index max_position_embeddings = 2048;
  double rms_norm_eps = 1e-6;
  RotaryOptions rope_parameters{};
  /// Not for "llama".
  std::optional<Index> sliding_window{};
  /// For Qwen: whether each layer has the window. If it is empty, all have.
  std::vector<bool> sliding_layers{};
  /// For "llama" and "qwen3": biases in all four of attention's projections.
  bool attention_bias = false;
  /// For "llama".
  bool mlp_bias = false;
  double attention_dropout = 0;
  bool tie_word_embeddings = false;
  /// Looking this token up gives its embedding no gradient.
  std::optional<Index> pad_token_id{};
  std::vector<Index> eos_token_id{2};
  /// The standard deviation of the normal initial weights.
  double initializer_range = 0.02;
  /// Makes each block a checkpointed segment.
  bool gradient_checkpointing = false;
  /// The config.json that this was read from, if any. An export keeps its other keys.
  std::string source_json{};

  bool is_qwen() const { return model_type == "qwen2" || model_type == "qwen3"; }
  Index key_value_heads() const { return num_key_value_heads.value_or(num_attention_heads); }
  Index head_width() const { return head_dim.value_or(hidden_size / num_attention_heads); }

  std::optional<Index> window_of(Index layer) const {
    return sliding_layers.empty() || sliding_layers.at(layer) ? sliding_window : std::nullopt;
  }

  /// The longest text that the model is meant for. Linear scaling stretches the positions.
  Index max_length() const;

  /// Throws for settings that contradict each other, or that the model type lacks in transformers.
  /// Errors start with `where`.
  void check(std::string_view where) const;
};

/// Returns the config of "llama-tiny" (4 layers of width 128) or "llama-small" (30 of width 576).
LlamaConfig llama_preset(std::string_view name);

}  // namespace retape::models

#ifndef RETAPE_COMPILED
#include "retape/models/llama/config.ipp"
#endif
