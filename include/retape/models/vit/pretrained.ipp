#pragma once

#include "retape/models/common/pretrained.hpp"
#include "retape/models/vit/pretrained.hpp"

namespace retape::detail {

RETAPE_INLINE io::StoredNames vit_names() {
  // A `state_dict()` of transformers 5 has these spellings. Its `save_pretrained` turns them back.
  return {.prefixes = {"vit."},
          .respellings = {{"encoder.layer.", "layers."},
                          {"attention.attention.query", "attention.q_proj"},
                          {"attention.attention.key", "attention.k_proj"},
                          {"attention.attention.value", "attention.v_proj"},
                          {"attention.output.dense", "attention.o_proj"},
                          {"intermediate.dense", "mlp.fc1"},
                          {"output.dense", "mlp.fc2"}},
          .modules_are_respelled = true};
}

}  // namespace retape::detail

namespace retape::models {

RETAPE_INLINE void config_fields(const io::ConfigFields& fields, VitConfig& config) {
  fields.constant("model_type", "vit");
  fields.expect("pooler_act", "tanh");
  detail::encoder_fields(fields, config);
  fields.square("patch_size", config.patch_size);
  fields.sides("image_size", config.image_size);
  fields.size("num_channels", config.num_channels);
  fields.flag("qkv_bias", config.qkv_bias);
  // This key is retape's own, so an export has it only where it matters.
  if (fields.reading() || config.drop_path_rate != 0) {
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
