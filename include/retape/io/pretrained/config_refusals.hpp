// The keys of a config.json that change any family's results in transformers, whatever its own
// config class lists, and that retape does not implement.
#pragma once

#include "retape/io/pretrained/config_fields.hpp"

namespace retape::detail {

/// `is_causal` is the only value that the key of that name may have. It is null for a config that
/// joins several towers.
inline void refuse_shared_keys(const ConfigFields& fields, const nlohmann::json& is_causal) {
  for (const char* key : {"configuration_files", "fusion_config", "per_layer_config",
                          "pruned_heads", "quantization_config"}) {
    // Older versions of transformers write "pruned_heads": {} into every file.
    if (fields.is_set(key) && !fields.find(key)->empty()) {
      fields.refuse(key, "absent; retape does not support it");
    }
  }
  fields.expect("is_causal", is_causal);
}

/// transformers' cache of keys and values reads these keys when any decoder generates.
inline void refuse_decoder_keys(const ConfigFields& fields) {
  refuse_shared_keys(fields, /*is_causal=*/true);
  fields.expect("is_encoder_decoder", false);
  for (const char* key : {"attention_chunk_size", "layer_types", "sliding_window"}) {
    fields.expect(key, nullptr);
  }
}

}  // namespace retape::detail
