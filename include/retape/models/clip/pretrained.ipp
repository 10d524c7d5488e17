#pragma once

#include <nlohmann/json.hpp>

#include <string>

#include "retape/models/clip/pretrained.hpp"
#include "retape/models/common/pretrained.hpp"

namespace retape::detail {

/// Old files have a tower's keys under `key` + "_dict", which wins. An export has them under `key`.
inline io::ConfigFields clip_tower(const io::ConfigFields& fields, const std::string& key,
                                   bool is_causal, Index projection_dim) {
  const std::string older_key = key + "_dict";
  if (fields.reading()) {
    for (const std::string& each : {key, older_key}) {
      fields.section(each).expect("is_causal", is_causal);
    }
    return fields.section(fields.is_set(older_key) ? older_key : key);
  }
  nlohmann::json& json = fields.json();
  if (json[older_key].is_object()) json[key] = json[older_key];
  json.erase(older_key);
  io::ConfigFields tower = fields.section(key);
  tower.constant("projection_dim", projection_dim);  // for a tower that is loaded alone
  return tower;
}

inline void clip_text_fields(const io::ConfigFields& fields, models::ClipTextConfig& config) {
  tower_fields(fields, config);
  fields.fraction("attention_dropout", config.attention_dropout);
  fields.size("vocab_size", config.vocab_size);
  fields.size("max_position_embeddings", config.max_position_embeddings);
  fields.size("eos_token_id", config.eos_token_id, 0);
  if (config.eos_token_id != models::ClipTextConfig::legacy_eos_token_id) return;
  require(fields.reading(), "save_pretrained",
          "transformers reads an eos_token_id of 2 as the highest token of each text");
  if (config.vocab_size > models::ClipTextConfig{}.vocab_size) {
    fields.refuse("eos_token_id",
                  "the end token's id, 49407 in CLIP's tokenizer; with 2, transformers reads a "
                  "text at its highest id, which here may be an added token");
  }
  config.eos_token_id = config.vocab_size - 1;
}

inline void clip_vision_fields(const io::ConfigFields& fields, models::ClipVisionConfig& config) {
  tower_fields(fields, config);
  fields.fraction("attention_dropout", config.attention_dropout);
  fields.square("image_size", config.image_size);
  fields.square("patch_size", config.patch_size);
  fields.size("num_channels", config.num_channels);
}

}  // namespace retape::detail

namespace retape::models {

RETAPE_INLINE void config_fields(const io::ConfigFields& fields, ClipConfig& config) {
  ClipTextConfig& text = config.text_config;
  ClipVisionConfig& vision = config.vision_config;
  detail::erase_conditional_keys(fields);
  fields.constant("model_type", "clip");
  fields.expect("is_causal", nullptr);
  fields.size("projection_dim", config.projection_dim);
  fields.number("logit_scale_init_value", config.logit_scale_init_value, -20, 20);
  const Index width = config.projection_dim;
  detail::clip_text_fields(detail::clip_tower(fields, "text_config", true, width), text);
  detail::clip_vision_fields(detail::clip_tower(fields, "vision_config", false, width), vision);
  if (fields.writing()) return;
  const Index text_rows = text.vocab_size + text.max_position_embeddings + width;
  const double vision_rows =
      detail::patch_rows(fields, vision.image_size, vision.patch_size, vision.num_channels) +
      static_cast<double>(width);
  fields.limit_weights(
      detail::tower_weights(fields, text, text.intermediate_size, text_rows) +
      detail::tower_weights(fields, vision, vision.intermediate_size, vision_rows));
}

}  // namespace retape::models

namespace retape::io {

RETAPE_INLINE models::ClipConfig read_clip_config(const std::filesystem::path& folder) {
  return read_config<models::ClipConfig>(folder, "read_clip_config");
}

}  // namespace retape::io
