#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <string>

#include "retape/models/llama/pretrained.hpp"

namespace retape::models {
namespace llama_fields {

inline void take_defaults(LlamaConfig& config) {
  if (config.model_type == "mistral") {
    config.intermediate_size = 14336;
    config.num_key_value_heads = 8;
    config.max_position_embeddings = 131072;
  } else if (config.is_qwen()) {
    config.vocab_size = 151936;
    config.intermediate_size = 22016;
    config.num_key_value_heads = 32;
    config.max_position_embeddings = 32768;
    config.eos_token_id.clear();
    if (config.model_type == "qwen3") config.head_dim = 128;
  }
  if (config.model_type != "llama") config.sliding_window = 4096;
}

/// The keys of `rope_parameters`, or of the older `rope_scaling`.
inline void rotary_section(const io::ConfigFields& fields, RotaryOptions& rotary) {
  const bool is_old = fields.reading() && !fields.json().contains("rope_type");
  fields.choice(is_old ? "type" : "rope_type", rotary.scaling,
                {{"default", RotaryScaling::none},
                 {"linear", RotaryScaling::linear},
                 {"llama3", RotaryScaling::llama3}});
  fields.number("rope_theta", rotary.theta, 1e-6, 1e30);
  fields.expect("partial_rotary_factor", 1.0);
  for (const char* key : {"full_attention", "sliding_attention"}) fields.expect(key, nullptr);
  const auto required = [&](const char* key, double& field) {
    if (fields.reading() && !fields.is_set(key)) fields.refuse(key, "a number");
    fields.number(key, field, 1e-6, 1e6);
  };
  if (rotary.scaling != RotaryScaling::none) required("factor", rotary.factor);
  if (rotary.scaling != RotaryScaling::llama3) return;
  required("low_freq_factor", rotary.low_freq_factor);
  required("high_freq_factor", rotary.high_freq_factor);
  if (fields.reading() && rotary.high_freq_factor <= rotary.low_freq_factor) {
    fields.refuse("high_freq_factor", "above low_freq_factor");
  }
  fields.size("original_max_position_embeddings", rotary.original_max_position_embeddings);
}

/// transformers 5 has one object, `rope_parameters`. Earlier versions have `rope_theta` and
/// `rope_scaling`, and would pass over that object in silence, so an export has both spellings.
inline void rotary(const io::ConfigFields& fields, LlamaConfig& config) {
  RotaryOptions& options = config.rope_parameters;
  fields.erase({"original_max_position_embeddings", "rope_parameters", "rope_scaling"});
  fields.number("rope_theta", options.theta, 1e-6, 1e30);
  fields.expect("partial_rotary_factor", 1.0);
  if (fields.writing()) {
    rotary_section(fields.section("rope_parameters"), options);
    if (options.scaling == RotaryScaling::none) return;
    fields.json()["rope_scaling"] = fields.json()["rope_parameters"];
    fields.json()["rope_scaling"].erase("rope_theta");
    return;
  }
  options.original_max_position_embeddings = config.max_position_embeddings;
  const bool is_old = fields.is_set("rope_scaling") && !fields.json()["rope_scaling"].empty();
  rotary_section(fields.section(is_old ? "rope_scaling" : "rope_parameters"), options);
  if (options.scaling == RotaryScaling::llama3) {  // this key outweighs the section's
    fields.size("original_max_position_embeddings", options.original_max_position_embeddings);
  }
}

/// Qwen lists each layer's kind, or else has the window from layer `max_window_layers` on.
inline void qwen_layers(const io::ConfigFields& fields, LlamaConfig& config) {
  bool has_window = fields.writing() && config.sliding_window;
  fields.flag("use_sliding_window", has_window);
  if (!has_window) config.sliding_window.reset();
  if (fields.writing()) {
    nlohmann::json& kinds = fields.json()["layer_types"] = nlohmann::json::array();
    for (Index layer = 0; layer < config.num_hidden_layers; ++layer) {
      kinds.push_back(config.window_of(layer) ? "sliding_attention" : "full_attention");
    }
    return;
  }
  Index first = 28;
  fields.size("max_window_layers", first, 0);
  const bool listed = fields.is_set("layer_types");
  const nlohmann::json kinds = listed ? fields.json()["layer_types"] : nlohmann::json();
  const auto is_known = [&](const nlohmann::json& kind) {
    return kind == "full_attention" || (kind == "sliding_attention" && config.sliding_window);
  };
  if (listed && !(kinds.is_array() && std::ssize(kinds) == config.num_hidden_layers &&
                  std::all_of(kinds.begin(), kinds.end(), is_known))) {
    fields.refuse("layer_types",
                  "\"full_attention\" for each layer, or \"sliding_attention\" where "
                  "use_sliding_window and sliding_window are set");
  }
  for (Index layer = 0; config.sliding_window && layer < config.num_hidden_layers; ++layer) {
    config.sliding_layers.push_back(listed ? kinds[layer] == "sliding_attention" : layer >= first);
  }
}

/// Where a type's attention ignores these keys, transformers' cache still obeys them.
inline void windows(const io::ConfigFields& fields, LlamaConfig& config) {
  fields.expect("attention_chunk_size", nullptr);
  if (config.model_type == "llama") {
    fields.erase({"sliding_window"});
    fields.expect("sliding_window", nullptr);
  } else {
    fields.size("sliding_window", config.sliding_window);
  }
  if (config.is_qwen()) return qwen_layers(fields, config);
  fields.erase({"layer_types"});
  fields.expect("layer_types", nullptr);
}

}  // namespace llama_fields

RETAPE_INLINE void config_fields(const io::ConfigFields& fields, LlamaConfig& config) {
  fields.text("model_type", config.model_type);
  if (fields.reading()) {
    config.check(fields.where());
    llama_fields::take_defaults(config);
  } else {  // each type has other defaults for these
    config.num_key_value_heads = config.key_value_heads();
    config.head_dim = config.head_width();
  }
  fields.expect("is_causal", true);
  fields.expect("is_encoder_decoder", false);
  fields.size("vocab_size", config.vocab_size);
  fields.size("hidden_size", config.hidden_size);
  fields.size("intermediate_size", config.intermediate_size);
  fields.size("num_hidden_layers", config.num_hidden_layers, 0, io::ConfigFields::max_layers);
  fields.size("num_attention_heads", config.num_attention_heads);
  fields.size("num_key_value_heads", config.num_key_value_heads);
  fields.size("head_dim", config.head_dim);
  fields.activation("hidden_act", config.hidden_act);
  fields.size("max_position_embeddings", config.max_position_embeddings);
  fields.fraction("rms_norm_eps", config.rms_norm_eps);
  llama_fields::rotary(fields, config);
  llama_fields::windows(fields, config);
  if (config.model_type == "llama") fields.flag("mlp_bias", config.mlp_bias);
  if (config.model_type == "llama" || config.model_type == "qwen3") {
    fields.flag("attention_bias", config.attention_bias);
  }
  fields.fraction("attention_dropout", config.attention_dropout);
  fields.flag("tie_word_embeddings", config.tie_word_embeddings);
  fields.size("pad_token_id", config.pad_token_id, -config.vocab_size, config.vocab_size - 1);
  if (config.pad_token_id.value_or(0) < 0) *config.pad_token_id += config.vocab_size;
  fields.token_ids("eos_token_id", config.eos_token_id);
  fields.fraction("initializer_range", config.initializer_range);
  if (fields.writing()) return;
  config.check(fields.where());
  const Index heads = 2 * (config.num_attention_heads + config.key_value_heads());
  const Index block = heads * config.head_width() + 3 * config.intermediate_size;
  const Index tables = (config.tie_word_embeddings ? 1 : 2) * config.vocab_size;
  fields.limit_weights(static_cast<double>(config.num_hidden_layers * block + tables) *
                       static_cast<double>(config.hidden_size));
}

RETAPE_INLINE io::PretrainedFormat pretrained_format(const LlamaConfig& config) {
  std::string architecture = config.model_type + "ForCausalLM";
  architecture[0] += 'A' - 'a';
  io::StoredNames names{.ignored = {"*.rotary_emb.inv_freq"}};
  if (config.tie_word_embeddings) names.tied = {"lm_head.weight"};
  return {{config, architecture}, names};
}

}  // namespace retape::models

namespace retape::io {

RETAPE_INLINE models::LlamaConfig read_llama_config(const std::filesystem::path& folder) {
  return read_config<models::LlamaConfig>(folder, "read_llama_config");
}

}  // namespace retape::io
