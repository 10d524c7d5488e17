// The config.json of BLIP-2 and of its language model, in and out.
#pragma once

#include <filesystem>

#include "retape/io/pretrained/config_fields.hpp"
#include "retape/io/pretrained/config_refusals.hpp"
#include "retape/io/pretrained/config_writer.hpp"
#include "retape/models/blip2/config.hpp"

namespace retape {
namespace detail {

void opt_fields(const auto& fields, auto& config) {
  fields.size("vocab_size", config.vocab_size);
  fields.size("hidden_size", config.hidden_size);
  fields.size("num_hidden_layers", config.num_hidden_layers, 0, ConfigFields::max_layers);
  fields.size("num_attention_heads", config.num_attention_heads);
  fields.size("ffn_dim", config.ffn_dim);
  fields.size("max_position_embeddings", config.max_position_embeddings);
  fields.size("pad_token_id", config.pad_token_id, 0, config.vocab_size - 1);
  fields.size("bos_token_id", config.bos_token_id, 0, config.vocab_size - 1);
  fields.size("eos_token_id", config.eos_token_id, 0, config.vocab_size - 1);
  fields.choice("activation_function", config.activation_function, activation_names);
  fields.fraction("dropout", config.dropout);
  fields.fraction("attention_dropout", config.attention_dropout);
  fields.fraction("init_std", config.init_std);
  fields.expect("model_type", "opt");
  fields.expect("do_layer_norm_before", true);
  fields.expect("word_embed_proj_dim", config.hidden_size);
  fields.expect("_remove_final_layer_norm", false);
  fields.expect("enable_bias", true);
  fields.expect("layer_norm_elementwise_affine", true);
  fields.expect("tie_word_embeddings", true);
  fields.expect("layerdrop", 0.0);
}

void blip2_fields(const auto& fields, auto& config) {
  fields.size("num_query_tokens", config.num_query_tokens);
  fields.fraction("initializer_range", config.initializer_range);
  opt_fields(fields.section("text_config"), config.text_config);

  const auto vision = fields.section("vision_config");
  tower_fields(vision, config.vision_config);
  vision.square("image_size", config.vision_config.image_size);
  vision.square("patch_size", config.vision_config.patch_size);
  vision.flag("qkv_bias", config.vision_config.qkv_bias);
  vision.fraction("attention_dropout", config.vision_config.attention_dropout);

  const auto qformer = fields.section("qformer_config");
  auto& settings = config.qformer_config;
  tower_fields(qformer, settings);
  qformer.expect("position_embedding_type", "absolute");
  qformer.size("cross_attention_frequency", settings.cross_attention_frequency);
  qformer.flag("use_qformer_text_input", settings.use_qformer_text_input);
  qformer.fraction("hidden_dropout_prob", settings.hidden_dropout_prob);
  qformer.fraction("attention_probs_dropout_prob", settings.attention_probs_dropout_prob);
}

inline double opt_weights(const ConfigFields& fields, const models::OptConfig& config) {
  return fields.tower_weights(config, config.ffn_dim,
                              config.vocab_size + config.max_position_embeddings);
}

inline nlohmann::json config_json(const models::OptConfig& config) {
  nlohmann::json json = model_json(config.source_json, "opt", "OPTForCausalLM");
  opt_fields(FieldWriter(json), config);
  return json;
}

inline nlohmann::json config_json(const models::Blip2Config& config) {
  nlohmann::json json = model_json(config.source_json, "blip-2", "Blip2ForConditionalGeneration");
  blip2_fields(FieldWriter(json), config);
  json["qformer_config"]["encoder_hidden_size"] = config.vision_config.hidden_size;
  json["image_token_index"] = nullptr;
  if (config.image_token_index) json["image_token_index"] = *config.image_token_index;
  return json;
}

}  // namespace detail

namespace io {

/// From `folder`/config.json. Absent keys get transformers' defaults.
inline models::OptConfig read_opt_config(const std::filesystem::path& folder) {
  const detail::ConfigFields fields(folder, "read_opt_config");
  fields.expect("model_type", "opt");
  detail::refuse_decoder_keys(fields);
  models::OptConfig config{.source_json = fields.json().dump()};
  detail::opt_fields(fields, config);
  fields.limit_weights(detail::opt_weights(fields, config));
  return config;
}

/// Likewise. The language model must be an OPT.
inline models::Blip2Config read_blip2_config(const std::filesystem::path& folder) {
  const detail::ConfigFields fields(folder, "read_blip2_config");
  fields.expect("model_type", "blip-2");
  fields.section("text_config").expect("model_type", "opt");
  detail::refuse_shared_keys(fields, /*is_causal=*/nullptr);
  detail::refuse_shared_keys(fields.section("vision_config"), /*is_causal=*/false);
  detail::refuse_shared_keys(fields.section("qformer_config"), /*is_causal=*/false);
  detail::refuse_decoder_keys(fields.section("text_config"));
  models::Blip2Config config{.source_json = fields.json().dump()};
  detail::blip2_fields(fields, config);
  for (const char* key : {"image_token_index", "image_token_id"}) {  // the second name wins
    if (fields.is_set(key)) fields.size(key, config.image_token_index.emplace(), 0);
  }
  const models::Blip2VisionConfig& vision = config.vision_config;
  const models::Blip2QFormerConfig& qformer = config.qformer_config;
  fields.limit_weights(
      detail::opt_weights(fields, config.text_config) +
      fields.tower_weights(vision, vision.intermediate_size,
                           fields.patch_rows(vision.image_size, vision.patch_size, 3)) +
      fields.tower_weights(qformer, qformer.intermediate_size + vision.hidden_size,
                           config.num_query_tokens + config.text_config.hidden_size));
  return config;
}

}  // namespace io
}  // namespace retape
