// ViTDet's config.json, in and out.
#pragma once

#include <filesystem>

#include "retape/io/config.hpp"
#include "retape/io/config_writer.hpp"
#include "retape/models/vitdet_config.hpp"

namespace retape {
namespace detail {

void vitdet_fields(const auto& fields, auto& config) {
  fields.sides("image_size", config.image_size);
  fields.sides("pretrain_image_size", config.pretrain_image_size);
  fields.square("patch_size", config.patch_size);
  fields.size("num_channels", config.num_channels);
  fields.size("hidden_size", config.hidden_size);
  fields.size("num_hidden_layers", config.num_hidden_layers, 0, ConfigFields::max_layers);
  fields.size("num_attention_heads", config.num_attention_heads);
  fields.size("mlp_ratio", config.mlp_ratio, 1, 1024);
  fields.size("window_size", config.window_size, 0, 1024);
  fields.layers("window_block_indices", config.window_block_indices);
  fields.layers("residual_block_indices", config.residual_block_indices);
  fields.flag("use_absolute_position_embeddings", config.use_absolute_position_embeddings);
  fields.flag("use_relative_position_embeddings", config.use_relative_position_embeddings);
  fields.flag("qkv_bias", config.qkv_bias);
  fields.choice("hidden_act", config.hidden_act, activation_names);
  fields.fraction("dropout_prob", config.dropout_prob);
  fields.fraction("drop_path_rate", config.drop_path_rate);
  fields.fraction("layer_norm_eps", config.layer_norm_eps);
  fields.fraction("initializer_range", config.initializer_range);
}

void detector_fields(const auto& fields, auto& config) {
  fields.size("pyramid_channels", config.pyramid_channels, 1, 4096);
  fields.size("head_layers", config.head_layers, 0, 32);
}

/// transformers has no class for the detector, so there it is the backbone.
inline nlohmann::json config_json(const models::VitDetConfig& config, bool with_detector) {
  nlohmann::json json = model_json(config.source_json, "vitdet", "VitDetModel");
  if (json["num_hidden_layers"] != config.num_hidden_layers) {
    for (const char* key : {"stage_names", "out_features", "out_indices"}) json.erase(key);
  }
  vitdet_fields(FieldWriter(json), config);
  json.erase("id2label");
  if (!with_detector) return json;
  detector_fields(FieldWriter(json), config);
  json["id2label"] = write_labels(json, config.num_labels, config.id2label);
  return json;
}

}  // namespace detail

namespace io {

/// From `folder`/config.json. For a plain ViT's, it gives `vitdet_from` that.
inline models::VitDetConfig read_vitdet_config(const std::filesystem::path& folder) {
  const detail::ConfigFields fields(folder, "read_vitdet_config");
  if (fields.is_set("model_type") && *fields.find("model_type") == "vit") {
    return models::vitdet_from(read_vit_config(folder));
  }
  fields.expect("model_type", "vitdet");
  fields.expect("quantization_config", nullptr);
  models::VitDetConfig config{.source_json = fields.json().dump()};
  detail::vitdet_fields(fields, config);
  detail::detector_fields(fields, config);
  fields.labels(config.num_labels, config.id2label);
  const double rows =
      fields.patch_rows(config.pretrain_image_size, config.patch_size, config.num_channels) +
      fields.patch_rows(config.image_size, config.patch_size, 0);
  fields.limit_weights(fields.tower_weights(config, config.mlp_ratio * config.hidden_size, rows));
  return config;
}

}  // namespace io
}  // namespace retape
