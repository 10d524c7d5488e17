#pragma once

#include <algorithm>

#include "retape/models/llama/config.hpp"

namespace retape::models {

RETAPE_INLINE Index LlamaConfig::max_length() const {
  if (rope_parameters.scaling != RotaryScaling::linear) return max_position_embeddings;
  const double stretch = std::clamp(rope_parameters.factor, 1.0, 1e6);
  return static_cast<Index>(static_cast<double>(max_position_embeddings) * stretch);
}

RETAPE_INLINE void LlamaConfig::check(std::string_view where) const {
  const bool is_llama = model_type == "llama";
  require(is_llama || model_type == "mistral" || is_qwen(), where, "model_type is \"", model_type,
          "\", but it must be \"llama\", \"mistral\", \"qwen2\" or \"qwen3\"");
  require(key_value_heads() > 0 && num_attention_heads > 0 &&
              num_attention_heads % key_value_heads() == 0,
          where, "num_attention_heads ", num_attention_heads,
          " must be a multiple of num_key_value_heads ", key_value_heads());
  require(!is_llama || hidden_size % num_attention_heads == 0, where, "hidden_size ", hidden_size,
          " must be a multiple of num_attention_heads ", num_attention_heads);
  require(head_width() > 0 && head_width() % 2 == 0, where, "head_dim is ", head_width(),
          ", but rotary positions need an even width");
  require(sliding_layers.empty() || std::ssize(sliding_layers) == num_hidden_layers, where,
          "there are ", sliding_layers.size(), " sliding_layers for ", num_hidden_layers,
          " layers");
  const auto lacks = [&](bool is_set, const char* field) {
    require(!is_set, where, "the model_type \"", model_type, "\" has no ", field);
  };
  lacks(is_llama && sliding_window, "sliding_window");
  lacks(!is_qwen() && !sliding_layers.empty(), "sliding_layers");
  lacks(attention_bias && !is_llama && model_type != "qwen3", "attention_bias");
  lacks(mlp_bias && !is_llama, "mlp_bias");
}

RETAPE_INLINE LlamaConfig llama_preset(std::string_view name) {
  if (name == "llama-tiny") {
    return {.hidden_size = 128,
            .intermediate_size = 384,
            .num_hidden_layers = 4,
            .num_attention_heads = 4,
            .num_key_value_heads = 2,
            .tie_word_embeddings = true};
  }
  require(name == "llama-small", "llama_preset", "'", name,
          "' is unknown; choose llama-tiny or llama-small");
  return {.hidden_size = 576,
          .intermediate_size = 1536,
          .num_hidden_layers = 30,
          .num_attention_heads = 9,
          .num_key_value_heads = 3,
          .tie_word_embeddings = true};
}

}  // namespace retape::models
