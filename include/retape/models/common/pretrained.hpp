// The parts of a config.json that several families share. Only their .ipp files include this.
#pragma once

#include "retape/io/pretrained/config_fields.hpp"

namespace retape::detail {

/// Each of these keys is read by some family, and an export writes it only where it holds. The
/// source's value must not survive.
inline void erase_conditional_keys(const io::ConfigFields& fields) {
  fields.erase({"classifier_pooling", "drop_path_rate", "head_dim", "image_token_id"});
}

/// The keys that most stacks of blocks have.
void tower_fields(const io::ConfigFields& fields, auto& config) {
  fields.size("hidden_size", config.hidden_size);
  fields.size("num_hidden_layers", config.num_hidden_layers, 0, io::ConfigFields::max_layers);
  fields.size("num_attention_heads", config.num_attention_heads);
  fields.size("intermediate_size", config.intermediate_size);
  fields.activation("hidden_act", config.hidden_act);
  fields.fraction("layer_norm_eps", config.layer_norm_eps);
}

/// The keys that BERT and ViT share.
void encoder_fields(const io::ConfigFields& fields, auto& config) {
  erase_conditional_keys(fields);
  if (!fields.holds("pooler_output_size", config.hidden_size)) fields.erase({"pooler_output_size"});
  fields.expect("is_decoder", false);
  fields.expect("add_cross_attention", false);
  fields.expect("position_embedding_type", "absolute");
  fields.expect("is_causal", false);
  tower_fields(fields, config);
  fields.fraction("hidden_dropout_prob", config.hidden_dropout_prob);
  fields.fraction("attention_probs_dropout_prob", config.attention_probs_dropout_prob);
  fields.fraction("initializer_range", config.initializer_range);
  if (fields.reading()) config.num_labels = 2;  // transformers' default
  fields.classifier_labels(config.num_labels, config.id2label);
}

/// Refuses the keys that transformers' cache of keys and values reads when any decoder generates.
inline void expect_plain_decoder(const io::ConfigFields& fields) {
  fields.expect("is_causal", true);
  fields.expect("is_encoder_decoder", false);
  for (const char* key : {"attention_chunk_size", "layer_types", "sliding_window"}) {
    fields.expect(key, nullptr);
  }
}

/// Counts the vectors of `hidden_size` numbers in an image's position table and patch projection.
inline double patch_rows(const io::ConfigFields& fields, Size2d image, Index patch,
                         Index channels) {
  const Index patches = (image.height / patch) * (image.width / patch);
  require(patches > 0, fields.where(), "image_size ", image, " is smaller than patch_size ",
          Size2d(patch));
  return static_cast<double>(patches) +
         static_cast<double>(channels) * static_cast<double>(patch * patch);
}

/// Roughly counts the weights of a stack of blocks that has `other_rows` vectors beside them.
double tower_weights(const io::ConfigFields& fields, const auto& config, Index mlp_width,
                     auto other_rows) {
  require(config.hidden_size % config.num_attention_heads == 0, fields.where(), "hidden_size ",
          config.hidden_size, " must be a multiple of num_attention_heads ",
          config.num_attention_heads);
  const Index rows = config.num_hidden_layers * (4 * config.hidden_size + 2 * mlp_width);
  return (static_cast<double>(rows) + static_cast<double>(other_rows)) *
         static_cast<double>(config.hidden_size);
}

}  // namespace retape::detail
