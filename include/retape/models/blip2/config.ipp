#pragma once

#include <string_view>

#include "retape/models/blip2/config.hpp"

namespace retape::models {

RETAPE_INLINE Blip2Config blip2_preset(std::string_view name) {
  if (name == "blip2-tiny") {
    return {.vision_config = {.image_size = 64,
                              .patch_size = 16,
                              .hidden_size = 128,
                              .num_hidden_layers = 2,
                              .num_attention_heads = 4,
                              .intermediate_size = 256},
            .qformer_config = {.hidden_size = 128,
                               .num_hidden_layers = 2,
                               .num_attention_heads = 4,
                               .intermediate_size = 256},
            .text_config = {.hidden_size = 128,
                            .num_hidden_layers = 2,
                            .num_attention_heads = 4,
                            .ffn_dim = 512,
                            .max_position_embeddings = 128},
            .num_query_tokens = 8};
  }
  require(name == "blip2-opt-2.7b", "blip2_preset", "'", name,
          "' is unknown; choose blip2-tiny or blip2-opt-2.7b");
  return {.text_config = {.hidden_size = 2560,
                          .num_hidden_layers = 32,
                          .num_attention_heads = 32,
                          .ffn_dim = 10240}};
}

}  // namespace retape::models
