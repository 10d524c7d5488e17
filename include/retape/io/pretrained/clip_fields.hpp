// CLIP's config.json, in and out.
#pragma once

#include <filesystem>
#include <string>

#include "retape/io/pretrained/config_fields.hpp"
#include "retape/io/pretrained/config_refusals.hpp"
#include "retape/io/pretrained/config_writer.hpp"
#include "retape/models/clip/config.hpp"

namespace retape {
namespace detail {

/// Old files give this as the end token, and transformers then takes a text's highest id.
inline constexpr Index clip_legacy_end_token = 2;

void clip_text_fields(const auto& fields, auto& config) {
  tower_fields(fields, config);
  fields.fraction("attention_dropout", config.attention_dropout);
  fields.size("vocab_size", config.vocab_size);
  fields.size("max_position_embeddings", config.max_position_embeddings);
  fields.size("eos_token_id", config.eos_token_id, 0);
}

void clip_vision_fields(const auto& fields, auto& config) {
  tower_fields(fields, config);
  fields.fraction("attention_dropout", config.attention_dropout);
  fields.square("image_size", config.image_size);
  fields.square("patch_size", config.patch_size);
  fields.size("num_channels", config.num_channels);
}

void clip_fields(const auto& fields, auto& config) {
  fields.size("projection_dim", config.projection_dim);
  fields.number("logit_scale_init_value", config.logit_scale_init_value, -20, 20);
}

inline nlohmann::json config_json(const models::ClipConfig& config) {
  require(config.text_config.eos_token_id != clip_legacy_end_token, "save_pretrained",
          "transformers reads an eos_token_id of 2 as the highest token of each text");
  nlohmann::json json = model_json(config.source_json, "clip", "CLIPModel");
  for (const std::string key : {"text_config", "vision_config"}) {
    if (json[key + "_dict"].is_object()) json[key] = json[key + "_dict"];
    json.erase(key + "_dict");
    json[key]["projection_dim"] = config.projection_dim;  // for a tower that is loaded alone
  }
  clip_fields(FieldWriter(json), config);
  clip_text_fields(FieldWriter(json).section("text_config"), config.text_config);
  clip_vision_fields(FieldWriter(json).section("vision_config"), config.vision_config);
  return json;
}

}  // namespace detail

namespace io {

/// From `folder`/config.json. Absent keys get transformers' defaults.
inline models::ClipConfig read_clip_config(const std::filesystem::path& folder) {
  const detail::ConfigFields fields(folder, "read_clip_config");
  fields.expect("model_type", "clip");
  detail::refuse_shared_keys(fields, /*is_causal=*/nullptr);
  for (const char* key : {"text_config", "text_config_dict"}) {
    detail::refuse_shared_keys(fields.section(key), /*is_causal=*/true);
  }
  for (const char* key : {"vision_config", "vision_config_dict"}) {
    detail::refuse_shared_keys(fields.section(key), /*is_causal=*/false);
  }
  const auto tower = [&](const char* key, const char* older_key) {
    return fields.section(fields.is_set(older_key) ? older_key : key);
  };
  models::ClipConfig config{.source_json = fields.json().dump()};
  models::ClipTextConfig& text = config.text_config;
  models::ClipVisionConfig& vision = config.vision_config;
  detail::clip_fields(fields, config);
  const detail::ConfigFields text_fields = tower("text_config", "text_config_dict");
  detail::clip_text_fields(text_fields, text);
  detail::clip_vision_fields(tower("vision_config", "vision_config_dict"), vision);
  if (text.eos_token_id == detail::clip_legacy_end_token) {
    if (text.vocab_size > models::ClipTextConfig{}.vocab_size) {
      text_fields.refuse("eos_token_id",
                         "the end token's id, 49407 in CLIP's tokenizer; with 2, transformers "
                         "reads a text at its highest id, which here may be an added token");
    }
    text.eos_token_id = text.vocab_size - 1;
  }
  const Index text_rows = text.vocab_size + text.max_position_embeddings + config.projection_dim;
  const double vision_rows =
      fields.patch_rows(vision.image_size, vision.patch_size, vision.num_channels) +
      static_cast<double>(config.projection_dim);
  fields.limit_weights(fields.tower_weights(text, text.intermediate_size, text_rows) +
                       fields.tower_weights(vision, vision.intermediate_size, vision_rows));
  return config;
}

}  // namespace io
}  // namespace retape
