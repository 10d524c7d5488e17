#pragma once

#include <string_view>

#include "retape/models/vit/config.hpp"

namespace retape::models {

RETAPE_INLINE VitConfig vit_preset(std::string_view name) {
  if (name == "vit-mnist") {
    return {.image_size = 28,
            .patch_size = 7,
            .num_channels = 1,
            .hidden_size = 64,
            .num_hidden_layers = 4,
            .num_attention_heads = 4,
            .intermediate_size = 128,
            .num_labels = 10};
  }
  if (name == "vit-tiny") {
    return {.hidden_size = 192, .num_attention_heads = 3, .intermediate_size = 768};
  }
  if (name == "vit-small") {
    return {.hidden_size = 384, .num_attention_heads = 6, .intermediate_size = 1536};
  }
  require(name == "vit-base", "vit_preset", "'", name,
          "' is unknown; choose vit-mnist, vit-tiny, vit-small or vit-base");
  return {};
}

}  // namespace retape::models
