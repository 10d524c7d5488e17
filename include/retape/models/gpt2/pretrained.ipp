#pragma once

#include "retape/models/gpt2/pretrained.hpp"

namespace retape::models {

RETAPE_INLINE void config_fields(const io::ConfigFields& fields, Gpt2Config& config) {
  fields.constant("model_type", "gpt2");
  // transformers takes the other models' name for a size too, and prefers it.
  const auto size = [&](const char* key, const char* alias, Index& field, Index low, Index high) {
    fields.erase({alias});
    fields.size(fields.is_set(alias) ? alias : key, field, low, high);
  };
  constexpr Index most = io::ConfigFields::max_size;
  fields.size("vocab_size", config.vocab_size);
  size("n_positions", "max_position_embeddings", config.n_positions, 1, most);
  size("n_embd", "hidden_size", config.n_embd, 1, most);
  size("n_layer", "num_hidden_layers", config.n_layer, 1, io::ConfigFields::max_layers);
  size("n_head", "num_attention_heads", config.n_head, 1, most);
  fields.size("n_inner", config.n_inner);
  fields.activation("activation_function", config.activation_function);
  fields.fraction("resid_pdrop", config.resid_pdrop);
  fields.fraction("embd_pdrop", config.embd_pdrop);
  fields.fraction("attn_pdrop", config.attn_pdrop);
  fields.fraction("layer_norm_epsilon", config.layer_norm_epsilon);
  fields.flag("tie_word_embeddings", config.tie_word_embeddings);
  fields.token_ids("eos_token_id", config.eos_token_id);
  fields.fraction("initializer_range", config.initializer_range);
  for (const char* key : {"is_causal", "scale_attn_weights"}) fields.expect(key, true);
  for (const char* key :
       {"add_cross_attention", "is_encoder_decoder", "scale_attn_by_inverse_layer_idx"}) {
    fields.expect(key, false);
  }
  for (const char* key : {"attention_chunk_size", "layer_types", "sliding_window"}) {
    fields.expect(key, nullptr);  // transformers' cache would obey them
  }
  if (fields.writing()) return;
  require(config.n_embd % config.n_head == 0, fields.where(), "n_embd ", config.n_embd,
          " must be a multiple of n_head ", config.n_head);
  const Index block = 4 * config.n_embd + 2 * config.n_inner.value_or(4 * config.n_embd);
  const Index rows = config.n_layer * block + config.vocab_size + config.n_positions;
  fields.limit_weights(static_cast<double>(rows) * static_cast<double>(config.n_embd));
}

RETAPE_INLINE io::PretrainedFormat pretrained_format(const Gpt2Config& config) {
  io::StoredNames names{.prefixes = {"transformer."},
                        .transposed = {"*.c_attn.weight", "*.c_fc.weight", "*.c_proj.weight"},
                        .ignored = {"*.attn.bias", "*.attn.masked_bias"}};
  if (config.tie_word_embeddings) names.tied = {"lm_head.weight"};
  return {{config, "GPT2LMHeadModel"}, names};
}

}  // namespace retape::models

namespace retape::io {

RETAPE_INLINE models::Gpt2Config read_gpt2_config(const std::filesystem::path& folder) {
  return read_config<models::Gpt2Config>(folder, "read_gpt2_config");
}

}  // namespace retape::io
