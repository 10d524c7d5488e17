#pragma once

#include <string>
#include <string_view>

#include "retape/models/vitdet/config.hpp"

namespace retape::models {

RETAPE_INLINE VitDetConfig vitdet_from(const VitConfig& vit) {
  require(vit.intermediate_size % vit.hidden_size == 0, "vitdet_from", "intermediate_size ",
          vit.intermediate_size, " must be a multiple of hidden_size ", vit.hidden_size);
  VitDetConfig config{.image_size = vit.image_size,
                      .pretrain_image_size = vit.image_size,
                      .patch_size = vit.patch_size,
                      .num_channels = vit.num_channels,
                      .hidden_size = vit.hidden_size,
                      .num_hidden_layers = vit.num_hidden_layers,
                      .num_attention_heads = vit.num_attention_heads,
                      .mlp_ratio = vit.intermediate_size / vit.hidden_size,
                      .window_size = 14,
                      .use_relative_position_embeddings = true,
                      .qkv_bias = vit.qkv_bias,
                      .hidden_act = vit.hidden_act,
                      .drop_path_rate = 0.1,
                      .layer_norm_eps = vit.layer_norm_eps};
  const Index layers = vit.num_hidden_layers;
  for (Index layer = 0; layer < layers; ++layer) {
    if (4 * layer / layers == 4 * (layer + 1) / layers)
      config.window_block_indices.push_back(layer);
  }
  return config;
}

RETAPE_INLINE VitDetConfig vitdet_preset(std::string_view name) {
  if (name == "vitdet-mini") {
    return {.image_size = {240, 320},
            .hidden_size = 128,
            .num_hidden_layers = 4,
            .num_attention_heads = 4,
            .window_size = 5,
            .window_block_indices = {0, 2},
            .use_relative_position_embeddings = true,
            .pyramid_channels = 48,
            .head_layers = 2};
  }
  require(name == "vitdet-tiny" || name == "vitdet-small" || name == "vitdet-base", "vitdet_preset",
          "'", name, "' is unknown; choose vitdet-mini, vitdet-tiny, vitdet-small or vitdet-base");
  VitDetConfig config = vitdet_from(vit_preset("vit" + std::string(name.substr(name.find('-')))));
  config.image_size = 1024;
  config.layer_norm_eps = 1e-6;
  return config;
}

}  // namespace retape::models
