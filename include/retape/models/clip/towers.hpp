// CLIP's two encoders, with the parameter names of Hugging Face's.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "retape/models/clip/config.hpp"
#include "retape/models/common/construction.hpp"
#include "retape/models/common/image_tokens.hpp"
#include "retape/nn/embedding.hpp"
#include "retape/nn/transformer.hpp"
#include "retape/ops/reductions.hpp"

namespace retape::detail {

template <Floating T, DeviceTag Device>
struct ClipBlock : nn::TransformerBlock<T, Device> {
  using nn::TransformerBlock<T, Device>::TransformerBlock;
  static constexpr auto renames = std::to_array<nn::Rename>({
      {"attention.query", "self_attn.q_proj"},
      {"attention.key", "self_attn.k_proj"},
      {"attention.value", "self_attn.v_proj"},
      {"attention.output", "self_attn.out_proj"},
      {"attention_norm", "layer_norm1"},
      {"mlp_norm", "layer_norm2"},
      {"mlp.up", "mlp.fc1"},
      {"mlp.down", "mlp.fc2"},
  });
};

inline double inverse_root(Index count) { return 1 / std::sqrt(static_cast<double>(count)); }

/// Builds a tower's blocks with transformers' initial weights, which shrink with width and depth.
template <Floating T, DeviceTag Device>
std::vector<ClipBlock<T, Device>> clip_blocks(const auto& config) {
  const Index width = config.hidden_size;
  std::vector<ClipBlock<T, Device>> blocks;
  for (Index layer = 0; layer < config.num_hidden_layers; ++layer) {
    auto& block = blocks.emplace_back(
        width, config.num_attention_heads, config.intermediate_size,
        nn::TransformerBlockOptions{.activation = config.hidden_act,
                                    .attention_dropout = config.attention_dropout,
                                    .layer_norm_eps = config.layer_norm_eps});
    initialize_normally<T, Device>(block, inverse_root(2 * width * config.num_hidden_layers));
    nn::init::normal_(block.attention.output.weight, 0, inverse_root(width));
    nn::init::normal_(block.mlp.up.weight, 0, inverse_root(2 * width));
  }
  return blocks;
}

template <Floating T, DeviceTag Device>
struct ClipImageTower {
  Parameter<T, Device> class_token;
  nn::PatchEmbedding<T, Device> patches;
  Parameter<T, Device> positions;
  nn::LayerNorm<T, Device> first_norm;
  std::vector<ClipBlock<T, Device>> blocks;
  nn::LayerNorm<T, Device> norm;

  static constexpr nn::LayerStack layer_stack{"encoder.layers", {"embeddings", "pre_layrnorm"}};

  ClipImageTower() = default;

  explicit ClipImageTower(const models::ClipVisionConfig& config)
      : class_token(Parameter<T, Device>::zeros({config.hidden_size})),
        patches(config.num_channels, config.hidden_size, config.patch_size, false),
        first_norm(config.hidden_size, config.layer_norm_eps),
        blocks(clip_blocks<T, Device>(config)),
        norm(config.hidden_size, config.layer_norm_eps) {
    const Size2d grid = patch_grid(config.image_size, config.patch_size, "Clip");
    positions = Parameter<T, Device>::zeros({1 + grid.height * grid.width, config.hidden_size});
    nn::init::normal_(class_token, 0, inverse_root(config.hidden_size));
    nn::init::normal_(patches.weight, 0, 0.02);
    nn::init::normal_(positions, 0, 0.02);
  }

  void visit(auto& member) {
    member("embeddings.class_embedding", class_token);
    member("embeddings.patch_embedding", patches);
    member("embeddings.position_embedding.weight", positions);
    member("pre_layrnorm", first_norm);  // so spelt in transformers
    member("encoder.layers", blocks);
    member("post_layernorm", norm);
  }

  /// Returns the class token's [batch, hidden_size].
  Tensor<T, Device> operator()(const Tensor<T, Device>& images,
                               const models::ClipConfig& config) const {
    const Tensor<T, Device> tokens = first_norm(image_tokens(
        images, config.vision_config.image_size, patches, class_token, positions, "Clip"));
    return norm(run_blocks_for(nn::Token::first, blocks, config.gradient_checkpointing, tokens));
  }
};

template <Floating T, DeviceTag Device>
struct ClipTextTower {
  nn::Embedding<T, Device> words, positions;
  std::vector<ClipBlock<T, Device>> blocks;
  nn::LayerNorm<T, Device> norm;

  static constexpr nn::LayerStack layer_stack{"encoder.layers", {"embeddings"}};

  ClipTextTower() = default;

  explicit ClipTextTower(const models::ClipTextConfig& config)
      : words(normal_embedding<T, Device>(config.vocab_size, config.hidden_size, 0.02)),
        positions(
            normal_embedding<T, Device>(config.max_position_embeddings, config.hidden_size, 0.02)),
        blocks(clip_blocks<T, Device>(config)),
        norm(config.hidden_size, config.layer_norm_eps) {}

  void visit(auto& member) {
    member("embeddings.token_embedding", words);
    member("embeddings.position_embedding", positions);
    member("encoder.layers", blocks);
    member("final_layer_norm", norm);
  }

  /// Returns the end token's [batch, hidden_size]. Attention is causal, so the padding after that
  /// token is left out.
  template <DeviceTag IdsDevice>
  Tensor<T, Device> operator()(const Tensor<Index, IdsDevice>& ids,
                               const models::ClipConfig& config) const {
    check_token_rows(ids.shape(), config.text_config.max_position_embeddings, "Clip");
    const std::vector<Index> all = ids.to_vector();
    const Index end_token = config.text_config.eos_token_id;
    std::vector<Index> kept;
    std::vector<Index> lengths;
    for (auto row = all.begin(); row != all.end(); row += ids.size(1)) {
      const auto end = std::find(row, row + ids.size(1), end_token);
      require(end != row + ids.size(1), "Clip",
              "a text has no end token; the config's eos_token_id is ", end_token);
      kept.insert(kept.end(), row, end + 1);
      lengths.push_back(end + 1 - row);
    }
    const SequenceOffsets offsets = SequenceOffsets::from_lengths(lengths);
    const Tensor<T, Device> tokens = words(index_tensor<Device>(kept));
    return norm(
        run_blocks_for<T, Device>(nn::Token::last, blocks, config.gradient_checkpointing,
                                  tokens + positions(index_tensor<Device>(offsets.positions())),
                                  {.is_causal = true, .offsets = offsets}));
  }
};

}  // namespace retape::detail
