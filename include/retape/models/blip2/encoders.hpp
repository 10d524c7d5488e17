// BLIP-2's ViT and its Q-Former, with the parameter names of Hugging Face's.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "retape/models/blip2/config.hpp"
#include "retape/models/common/construction.hpp"
#include "retape/models/common/image_tokens.hpp"
#include "retape/nn/transformer.hpp"

namespace retape::detail {

template <Floating T, DeviceTag Device>
struct Blip2ImageBlock : nn::TransformerBlock<T, Device, nn::PackedAttention<T, Device>> {
  using Blip2ImageBlock::TransformerBlock::TransformerBlock;
  static constexpr auto renames = std::to_array<nn::Rename>({
      {"attention.output", "self_attn.projection"},
      {"attention", "self_attn"},
      {"attention_norm", "layer_norm1"},
      {"mlp_norm", "layer_norm2"},
      {"mlp.up", "mlp.fc1"},
      {"mlp.down", "mlp.fc2"},
  });
};

template <Floating T, DeviceTag Device>
struct Blip2ImageTower {
  Parameter<T, Device> class_token, positions;
  nn::PatchEmbedding<T, Device> patches;
  std::vector<Blip2ImageBlock<T, Device>> blocks;
  nn::LayerNorm<T, Device> norm;

  static constexpr nn::LayerStack layer_stack{"encoder.layers", {"embeddings"}};

  Blip2ImageTower() = default;

  explicit Blip2ImageTower(const models::Blip2VisionConfig& config)
      : class_token(Parameter<T, Device>::zeros({1, 1, config.hidden_size})),
        patches(3, config.hidden_size, config.patch_size),
        norm(config.hidden_size, config.layer_norm_eps) {
    const Size2d grid = patch_grid(config.image_size, config.patch_size, "Blip2");
    positions = Parameter<T, Device>::zeros({1, 1 + grid.height * grid.width, config.hidden_size});
    for (Index layer = 0; layer < config.num_hidden_layers; ++layer) {
      blocks.emplace_back(config.hidden_size, config.num_attention_heads, config.intermediate_size,
                          nn::TransformerBlockOptions{.activation = config.hidden_act,
                                                      .attention_dropout = config.attention_dropout,
                                                      .layer_norm_eps = config.layer_norm_eps,
                                                      .qkv_bias = config.qkv_bias});
    }
  }

  void visit(auto& member) {
    member("embeddings.class_embedding", class_token);
    member("embeddings.position_embedding", positions);
    member("embeddings.patch_embedding", patches);
    member("encoder.layers", blocks);
    member("post_layernorm", norm);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& images,
                               const models::Blip2Config& config) const {
    return norm(run_blocks(blocks, config.gradient_checkpointing,
                           image_tokens(images, config.vision_config.image_size, patches,
                                        class_token, positions, "Blip2")));
  }
};

/// A post-norm block of BERT's, which may attend to the image between its two halves.
template <Floating T, DeviceTag Device>
struct QFormerBlock {
  nn::MultiheadAttention<T, Device> attention, cross_attention;
  nn::LayerNorm<T, Device> attention_norm, cross_norm, mlp_norm, text_norm;
  nn::FeedForward<T, Device> mlp, text_mlp;
  nn::Dropout dropout;

  static constexpr auto renames = std::to_array<nn::Rename>({
      {"attention.output", "attention.output.dense"},
      {"attention", "attention.attention"},
      {"attention_norm", "attention.output.LayerNorm"},
      {"cross_attention.output", "crossattention.output.dense"},
      {"cross_attention", "crossattention.attention"},
      {"cross_norm", "crossattention.output.LayerNorm"},
      {"mlp.up", "intermediate_query.dense"},
      {"mlp.down", "output_query.dense"},
      {"mlp_norm", "output_query.LayerNorm"},
      {"text_mlp.up", "intermediate.dense"},
      {"text_mlp.down", "output.dense"},
      {"text_norm", "output.LayerNorm"},
  });

  QFormerBlock() = default;

  QFormerBlock(const models::Blip2QFormerConfig& config, std::optional<Index> image_width)
      : attention(config.hidden_size, config.num_attention_heads,
                  {.dropout = config.attention_probs_dropout_prob}),
        attention_norm(config.hidden_size, config.layer_norm_eps),
        mlp_norm(config.hidden_size, config.layer_norm_eps),
        mlp(config.hidden_size, config.intermediate_size, config.hidden_act),
        dropout{config.hidden_dropout_prob} {
    if (image_width) {
      cross_attention = nn::MultiheadAttention<T, Device>(
          config.hidden_size, config.num_attention_heads,
          {.dropout = attention.dropout, .context_dim = *image_width});
      cross_norm = nn::LayerNorm<T, Device>(config.hidden_size, config.layer_norm_eps);
    }
    if (config.use_qformer_text_input) {
      text_mlp = {config.hidden_size, config.intermediate_size, config.hidden_act};
      text_norm = nn::LayerNorm<T, Device>(config.hidden_size, config.layer_norm_eps);
    }
  }

  void visit(auto& member) {
    member("attention", attention);
    member("attention_norm", attention_norm);
    member("cross_attention", cross_attention);
    member("cross_norm", cross_norm);
    member("text_mlp", text_mlp);
    member("text_norm", text_norm);
    member("mlp", mlp);
    member("mlp_norm", mlp_norm);
    member("dropout", dropout);
  }

  Tensor<T, Device> operator()(Tensor<T, Device> x, const Tensor<T, Device>& image) const {
    x = attention_norm(x, dropout(attention(x))).output;
    if (cross_norm.weight.defined()) x = cross_norm(x, dropout(cross_attention(x, image))).output;
    return mlp_norm(x, dropout(mlp(x))).output;
  }
};

template <Floating T, DeviceTag Device>
struct QFormer {
  nn::LayerNorm<T, Device> norm;
  nn::Dropout dropout;
  std::vector<QFormerBlock<T, Device>> blocks;

  static constexpr nn::LayerStack layer_stack{"encoder.layer", {"layernorm"}};

  QFormer() = default;

  QFormer(const models::Blip2QFormerConfig& config, Index image_width)
      : norm(config.hidden_size, config.layer_norm_eps), dropout{config.hidden_dropout_prob} {
    require(config.cross_attention_frequency > 0, "Blip2",
            "cross_attention_frequency must be positive");
    for (Index layer = 0; layer < config.num_hidden_layers; ++layer) {
      const bool sees_image = layer % config.cross_attention_frequency == 0;
      blocks.emplace_back(config, sees_image ? std::optional(image_width) : std::nullopt);
    }
  }

  void visit(auto& member) {
    member("layernorm", norm);
    member("dropout", dropout);
    member("encoder.layer", blocks);
  }

  /// `queries` is [1, count, hidden_size].
  Tensor<T, Device> operator()(const Tensor<T, Device>& queries, const Tensor<T, Device>& image,
                               bool checkpointing) const {
    return run_blocks(blocks, checkpointing, dropout(norm(queries).expand({image.size(0), -1, -1})),
                      image);
  }
};

}  // namespace retape::detail
