#pragma once

#include "retape/models/common/pretrained.hpp"
#include "retape/models/opt/pretrained.hpp"

namespace retape::detail {

RETAPE_INLINE void opt_fields(const io::ConfigFields& fields, models::OptConfig& config) {
  fields.constant("model_type", "opt");
  expect_plain_decoder(fields);
  fields.size("vocab_size", config.vocab_size);
  fields.size("hidden_size", config.hidden_size);
  fields.size("num_hidden_layers", config.num_hidden_layers, 0, io::ConfigFields::max_layers);
  fields.size("num_attention_heads", config.num_attention_heads);
  fields.size("ffn_dim", config.ffn_dim);
  fields.size("max_position_embeddings", config.max_position_embeddings);
  fields.size("pad_token_id", config.pad_token_id, 0, config.vocab_size - 1);
  fields.size("bos_token_id", config.bos_token_id, 0, config.vocab_size - 1);
  fields.size("eos_token_id", config.eos_token_id, 0, config.vocab_size - 1);
  fields.activation("activation_function", config.activation_function);
  fields.fraction("dropout", config.dropout);
  fields.fraction("attention_dropout", config.attention_dropout);
  fields.fraction("init_std", config.init_std);
  fields.constant("do_layer_norm_before", true);
  fields.constant("word_embed_proj_dim", config.hidden_size);
  fields.constant("_remove_final_layer_norm", false);
  fields.constant("enable_bias", true);
  fields.constant("layer_norm_elementwise_affine", true);
  fields.constant("tie_word_embeddings", true);
  fields.constant("layerdrop", 0.0);
}

RETAPE_INLINE double opt_weights(const io::ConfigFields& fields, const models::OptConfig& config) {
  return tower_weights(fields, config, config.ffn_dim,
                       config.vocab_size + config.max_position_embeddings);
}

RETAPE_INLINE io::StoredNames opt_names() { return {.tied = {"lm_head.weight"}}; }

}  // namespace retape::detail

namespace retape::models {

RETAPE_INLINE void config_fields(const io::ConfigFields& fields, OptConfig& config) {
  detail::erase_conditional_keys(fields);
  detail::opt_fields(fields, config);
  if (fields.reading()) fields.limit_weights(detail::opt_weights(fields, config));
}

}  // namespace retape::models

namespace retape::io {

RETAPE_INLINE models::OptConfig read_opt_config(const std::filesystem::path& folder) {
  return read_config<models::OptConfig>(folder, "read_opt_config");
}

}  // namespace retape::io
