#pragma once

#include "retape/models/common/pretrained.hpp"
#include "retape/models/vit/pretrained.hpp"

namespace retape::detail {

/// A `state_dict()` of transformers 5 has these spellings. Its `save_pretrained` turns them back.
inline io::StoredNames dinov2_names() {
  return {.prefixes = {"dinov2."},
          .respellings = {{"attention.attention.query", "attention.q_proj"},
                          {"attention.attention.key", "attention.k_proj"},
                          {"attention.attention.value", "attention.v_proj"},
                          {"attention.output.dense", "attention.o_proj"}},
          .modules_are_respelled = true};
}

/// transformers 5 spells ViT's attention as DINOv2's, and has renamed more of it.
RETAPE_INLINE io::StoredNames vit_names() {
  io::StoredNames names = dinov2_names();
  names.prefixes = {"vit."};
  names.respellings.push_back({"encoder.layer.", "layers."});
  names.respellings.push_back({"intermediate.dense", "mlp.fc1"});
  names.respellings.push_back({"output.dense", "mlp.fc2"});
  return names;
}

RETAPE_INLINE io::PretrainedFormat vit_format(const models::VitConfig& config, const char* head) {
  if (config.is_dinov2()) return {{config, join("Dinov2", head)}, dinov2_names()};
  return {{config, join("ViT", head)}, vit_names()};
}

/// DINOv2 gives the width of its feed-forward layers as a ratio, and ignores `intermediate_size`.
inline void dinov2_fields(const io::ConfigFields& fields, models::VitConfig& config) {
  if (fields.reading()) {
    config.model_type = "dinov2";
    config.patch_size = 14;
    config.layer_norm_eps = 1e-6;
  }
  fields.constant("model_type", "dinov2");
  fields.expect("use_swiglu_ffn", false);
  encoder_fields(fields, config);
  Index ratio = fields.reading() ? 4 : config.intermediate_size / config.hidden_size;
  fields.size("mlp_ratio", ratio, 1, 64);
  fields.erase({"intermediate_size"});
  require(fields.reading() || config.intermediate_size == ratio * config.hidden_size,
          fields.where(), "DINOv2's intermediate_size must be a multiple of its hidden_size");
  config.intermediate_size = ratio * config.hidden_size;
  fields.number("layerscale_value", config.layerscale_value);
  fields.flag("use_mask_token", config.use_mask_token);
  // transformers reads the table of positions as a square.
  if (fields.writing() && config.image_size.height != config.image_size.width) {
    fields.refuse_in_transformers("its image_size is not square");
  }
}

}  // namespace retape::detail

namespace retape::models {

RETAPE_INLINE void config_fields(const io::ConfigFields& fields, VitConfig& config) {
  if (fields.reading() ? fields.holds("model_type", "dinov2") : config.is_dinov2()) {
    detail::dinov2_fields(fields, config);
  } else {
    fields.constant("model_type", "vit");
    fields.expect("pooler_act", "tanh");
    detail::encoder_fields(fields, config);
  }
  fields.square("patch_size", config.patch_size);
  fields.sides("image_size", config.image_size);
  fields.size("num_channels", config.num_channels);
  fields.flag("qkv_bias", config.qkv_bias);
  // For ViT this key is retape's own, so an export has it only where it matters.
  if (fields.reading() || config.drop_path_rate != 0 || config.is_dinov2()) {
    fields.fraction("drop_path_rate", config.drop_path_rate);
  }
  if (fields.writing()) return;
  const double rows =
      detail::patch_rows(fields, config.image_size, config.patch_size, config.num_channels) +
      static_cast<double>(config.hidden_size + config.num_labels);
  fields.limit_weights(detail::tower_weights(fields, config, config.intermediate_size, rows));
  fields.expect("head_dim", config.hidden_size / config.num_attention_heads);
  if (!fields.architecture().starts_with("ViTForImageClassification")) {  // which has no pooler
    fields.expect("pooler_output_size", config.hidden_size);
  }
}

}  // namespace retape::models

namespace retape::io {

RETAPE_INLINE models::VitConfig read_vit_config(const std::filesystem::path& folder) {
  return read_config<models::VitConfig>(folder, "read_vit_config");
}

}  // namespace retape::io
