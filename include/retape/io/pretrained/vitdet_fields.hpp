// ViTDet's config.json, in and out.
#pragma once

#include <cmath>
#include <filesystem>

#include "retape/io/pretrained/config.hpp"
#include "retape/io/pretrained/config_refusals.hpp"
#include "retape/io/pretrained/config_writer.hpp"
#include "retape/models/vitdet/config.hpp"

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

/// transformers takes the table of absolute positions for a square grid, whatever
/// pretrain_image_size says.
inline bool has_oblong_positions(const models::VitDetConfig& config) {
  const auto [height, width] = config.pretrain_image_size;
  return config.use_absolute_position_embeddings &&
         height / config.patch_size != width / config.patch_size;
}

/// Gives the table the grid that transformers reads it as. Without one, transformers cannot run.
inline void square_positions(models::VitDetConfig& config) {
  const auto [height, width] = config.pretrain_image_size;
  const Index cells = (height / config.patch_size) * (width / config.patch_size);
  const Index side = std::llround(std::sqrt(static_cast<double>(cells)));
  if (side * side == cells) config.pretrain_image_size = side * config.patch_size;
}

/// transformers has no class for the detector, so there it is the backbone.
inline nlohmann::json config_json(const models::VitDetConfig& config, bool with_detector) {
  nlohmann::json json = model_json(config.source_json, "vitdet", "VitDetModel");
  if (json["num_hidden_layers"] != config.num_hidden_layers) {
    for (const char* key : {"stage_names", "out_features", "out_indices"}) json.erase(key);
  }
  vitdet_fields(FieldWriter(json), config);
  if (has_oblong_positions(config)) {
    mark_retape_only(json, "its pretrain_image_size is not square");
  }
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
  detail::refuse_shared_keys(fields, /*is_causal=*/false);
  models::VitDetConfig config{.source_json = fields.json().dump()};
  detail::vitdet_fields(fields, config);
  detail::detector_fields(fields, config);
  fields.labels(config.num_labels, config.id2label);
  const double rows =
      fields.patch_rows(config.pretrain_image_size, config.patch_size, config.num_channels) +
      fields.patch_rows(config.image_size, config.patch_size, 0);
  fields.limit_weights(fields.tower_weights(config, config.mlp_ratio * config.hidden_size, rows));
  // retape's own exports, which have no transformers_version, mean the grid that they state.
  if (fields.is_set("transformers_version") && detail::has_oblong_positions(config)) {
    detail::square_positions(config);
  }
  return config;
}

}  // namespace io
}  // namespace retape
