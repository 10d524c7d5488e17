#pragma once

#include "retape/models/blip2/pretrained.hpp"
#include "retape/models/common/pretrained.hpp"

namespace retape::detail {

inline void blip2_vision_fields(const io::ConfigFields& fields, models::Blip2VisionConfig& config) {
  fields.expect("is_causal", false);
  tower_fields(fields, config);
  fields.square("image_size", config.image_size);
  fields.square("patch_size", config.patch_size);
  fields.flag("qkv_bias", config.qkv_bias);
  fields.fraction("attention_dropout", config.attention_dropout);
}

inline void qformer_fields(const io::ConfigFields& fields, models::Blip2QFormerConfig& config,
                           Index image_width) {
  fields.expect("is_causal", false);
  tower_fields(fields, config);
  fields.constant("position_embedding_type", "absolute");
  fields.size("cross_attention_frequency", config.cross_attention_frequency);
  fields.flag("use_qformer_text_input", config.use_qformer_text_input);
  fields.fraction("hidden_dropout_prob", config.hidden_dropout_prob);
  fields.fraction("attention_probs_dropout_prob", config.attention_probs_dropout_prob);
  // transformers replaces the file's value with the image tower's width, so none is refused.
  if (fields.writing()) fields.constant("encoder_hidden_size", image_width);
}

RETAPE_INLINE io::StoredNames blip2_names() {
  return {.submodels = {"language_model.", "language_model.model."},
          .tied = {"language_model.lm_head.weight"}};
}

}  // namespace retape::detail

namespace retape::models {

RETAPE_INLINE void config_fields(const io::ConfigFields& fields, Blip2Config& config) {
  Blip2VisionConfig& vision = config.vision_config;
  Blip2QFormerConfig& qformer = config.qformer_config;
  detail::erase_conditional_keys(fields);
  fields.constant("model_type", "blip-2");
  detail::opt_fields(fields.section("text_config"), config.text_config);
  detail::blip2_vision_fields(fields.section("vision_config"), vision);
  detail::qformer_fields(fields.section("qformer_config"), qformer, vision.hidden_size);
  fields.expect("is_causal", nullptr);
  fields.size("num_query_tokens", config.num_query_tokens);
  fields.fraction("initializer_range", config.initializer_range);
  fields.size("image_token_index", config.image_token_index, 0);
  if (fields.writing()) return;
  // The newer name of that key wins.
  if (fields.is_set("image_token_id")) fields.size("image_token_id", config.image_token_index, 0);
  fields.limit_weights(
      detail::opt_weights(fields, config.text_config) +
      detail::tower_weights(fields, vision, vision.intermediate_size,
                            detail::patch_rows(fields, vision.image_size, vision.patch_size, 3)) +
      detail::tower_weights(fields, qformer, qformer.intermediate_size + vision.hidden_size,
                            config.num_query_tokens + config.text_config.hidden_size));
}

}  // namespace retape::models

namespace retape::io {

RETAPE_INLINE models::Blip2Config read_blip2_config(const std::filesystem::path& folder) {
  return read_config<models::Blip2Config>(folder, "read_blip2_config");
}

}  // namespace retape::io
