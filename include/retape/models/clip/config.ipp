#pragma once

#include <string_view>

#include "retape/models/clip/config.hpp"

namespace retape::models {

RETAPE_INLINE ClipConfig clip_preset(std::string_view name) {
  if (name == "clip-mnist") {
    return {.text_config = {.hidden_size = 64,
                            .num_hidden_layers = 2,
                            .num_attention_heads = 4,
                            .intermediate_size = 128},
            .vision_config = {.image_size = 28,
                              .patch_size = 7,
                              .hidden_size = 64,
                              .num_hidden_layers = 4,
                              .num_attention_heads = 4,
                              .intermediate_size = 128},
            .projection_dim = 64};
  }
  if (name == "clip-vit-b-32") return {};
  if (name == "clip-vit-b-16") return {.vision_config = {.patch_size = 16}};
  require(name == "clip-vit-l-14", "clip_preset", "'", name,
          "' is unknown; choose clip-mnist, clip-vit-b-32, clip-vit-b-16 or clip-vit-l-14");
  return {.text_config = {.hidden_size = 768, .num_attention_heads = 12, .intermediate_size = 3072},
          .vision_config = {.patch_size = 14,
                            .hidden_size = 1024,
                            .num_hidden_layers = 24,
                            .num_attention_heads = 16,
                            .intermediate_size = 4096},
          .projection_dim = 768};
}

}  // namespace retape::models
