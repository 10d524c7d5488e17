#pragma once

#include <cmath>

#include "retape/models/common/pretrained.hpp"
#include "retape/models/vitdet/pretrained.hpp"

namespace retape::detail {

/// transformers takes the table of absolute positions for a square grid, whatever
/// pretrain_image_size says.
inline bool has_oblong_positions(const models::VitDetConfig& config) {
  const auto [height, width] = config.pretrain_image_size;
  return config.use_absolute_position_embeddings &&
         height / config.patch_size != width / config.patch_size;
}

/// Gives the table the square grid that transformers reads it as, if its size is a square.
inline void square_positions(models::VitDetConfig& config) {
  const auto [height, width] = config.pretrain_image_size;
  const Index cells = (height / config.patch_size) * (width / config.patch_size);
  const Index side = std::llround(std::sqrt(static_cast<double>(cells)));
  if (side * side == cells) config.pretrain_image_size = side * config.patch_size;
}

inline void vitdet_backbone_fields(const io::ConfigFields& fields, models::VitDetConfig& config) {
  constexpr Index max_layers = io::ConfigFields::max_layers;
  erase_conditional_keys(fields);
  fields.erase({"id2label"});
  if (!fields.holds("num_hidden_layers", config.num_hidden_layers)) {
    fields.erase({"stage_names", "out_features", "out_indices"});
  }
  fields.constant("model_type", "vitdet");
  fields.expect("is_causal", false);
  fields.sides("image_size", config.image_size);
  fields.sides("pretrain_image_size", config.pretrain_image_size);
  fields.square("patch_size", config.patch_size);
  fields.size("num_channels", config.num_channels);
  fields.size("hidden_size", config.hidden_size);
  fields.size("num_hidden_layers", config.num_hidden_layers, 0, max_layers);
  fields.size("num_attention_heads", config.num_attention_heads);
  fields.size("mlp_ratio", config.mlp_ratio, 1, 1024);
  fields.size("window_size", config.window_size, 0, 1024);
  fields.sizes("window_block_indices", config.window_block_indices, 0, max_layers);
  fields.sizes("residual_block_indices", config.residual_block_indices, 0, max_layers);
  fields.flag("use_absolute_position_embeddings", config.use_absolute_position_embeddings);
  fields.flag("use_relative_position_embeddings", config.use_relative_position_embeddings);
  fields.flag("qkv_bias", config.qkv_bias);
  fields.activation("hidden_act", config.hidden_act);
  fields.fraction("dropout_prob", config.dropout_prob);
  fields.fraction("drop_path_rate", config.drop_path_rate);
  fields.fraction("layer_norm_eps", config.layer_norm_eps);
  fields.fraction("initializer_range", config.initializer_range);
  if (has_oblong_positions(config)) {
    fields.refuse_in_transformers("its pretrain_image_size is not square");
  }
}

/// Exports only the backbone's keys.
struct VitDetBackboneConfig : models::VitDetConfig {
  friend void config_fields(const io::ConfigFields& fields, VitDetBackboneConfig& config) {
    vitdet_backbone_fields(fields, config);
  }
};

RETAPE_INLINE io::StoredNames vitdet_names() {
  // These rules lead from ViTDet's names to a plain ViT's, from which ViT's own rules go on.
  io::StoredNames names{
      .prefixes = {"vit.", "vitdet."},
      .respellings = {{"embeddings.projection.", "embeddings.patch_embeddings.projection."},
                      {".norm1.", ".layernorm_before."},
                      {".norm2.", ".layernorm_after."},
                      {".attention.proj.", ".attention.output.dense."},
                      {".mlp.fc1.", ".intermediate.dense."},
                      {".mlp.fc2.", ".output.dense."}},
      .joined = {{"attention.qkv.",
                  {"attention.attention.query.", "attention.attention.key.",
                   "attention.attention.value."}}},
      .side_files = {{"detector.*", "detector.safetensors"}}};
  for (const io::Respelling& rule : vit_names().respellings) names.respellings.push_back(rule);
  return names;
}

RETAPE_INLINE io::PretrainedFormat vitdet_format(const models::VitDetConfig& config,
                                                 bool with_detector) {
  if (with_detector) return {{config, "VitDetModel"}, vitdet_names()};
  return {{VitDetBackboneConfig{config}, "VitDetModel"}, vitdet_names()};
}

}  // namespace retape::detail

namespace retape::models {

RETAPE_INLINE void config_fields(const io::ConfigFields& fields, VitDetConfig& config) {
  detail::vitdet_backbone_fields(fields, config);
  fields.size("pyramid_channels", config.pyramid_channels, 1, 4096);
  fields.size("head_layers", config.head_layers, 0, 32);
  if (fields.reading()) config.num_labels = 2;  // transformers' default
  fields.labels(config.num_labels, config.id2label);
  if (fields.writing()) return;
  const double rows = detail::patch_rows(fields, config.pretrain_image_size, config.patch_size,
                                         config.num_channels) +
                      detail::patch_rows(fields, config.image_size, config.patch_size, 0);
  fields.limit_weights(
      detail::tower_weights(fields, config, config.mlp_ratio * config.hidden_size, rows));
  // retape's own exports have no transformers_version, and mean the grid that they state.
  if (fields.is_set("transformers_version") && detail::has_oblong_positions(config)) {
    detail::square_positions(config);
  }
}

}  // namespace retape::models

namespace retape::io {

RETAPE_INLINE models::VitDetConfig read_vitdet_config(const std::filesystem::path& folder) {
  if (ConfigFields(folder, "read_vitdet_config").holds("model_type", "vit")) {
    return models::vitdet_from(read_vit_config(folder));
  }
  return read_config<models::VitDetConfig>(folder, "read_vitdet_config");
}

}  // namespace retape::io
