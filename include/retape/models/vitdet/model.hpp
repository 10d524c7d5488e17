// The backbone of ViTDet (Li et al., 2022), with the configuration and parameter names of Hugging
// Face's VitDetModel. Channels stay last throughout, so that linear layers, norms and convolutions
// share one layout.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "retape/models/common/construction.hpp"
#include "retape/models/common/position_grid.hpp"
#include "retape/models/vitdet/config.hpp"
#include "retape/nn/convolution.hpp"
#include "retape/nn/feed_forward.hpp"
#include "retape/nn/normalization.hpp"
#include "retape/nn/patch_embedding.hpp"
#include "retape/nn/window_attention.hpp"

namespace retape {
namespace detail {

/// A convolution that keeps the size of its images, and a norm over the channels.
template <Floating T, DeviceTag Device>
struct NormedConv {
  nn::Conv2d<T, Device> conv;
  nn::LayerNorm<T, Device> norm;

  NormedConv() = default;

  NormedConv(Index from, Index to, Index kernel)
      : conv(from, to, kernel, {.padding = kernel / 2, .channels_last = true}, false),
        norm(to, 1e-6) {}

  void visit(auto& member) {
    member("conv", conv);
    member("norm", norm);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const { return norm(conv(x)); }
};

template <Floating T, DeviceTag Device>
struct VitDetBlock {
  nn::LayerNorm<T, Device> attention_norm;
  nn::WindowAttention<T, Device> attention;
  nn::LayerNorm<T, Device> mlp_norm;
  nn::FeedForward<T, Device> mlp;
  nn::DropPath drop_path;
  std::vector<NormedConv<T, Device>> bottleneck;

  static constexpr auto renames = std::to_array<nn::Rename>({
      {"attention.output", "attention.proj"},
      {"mlp.up", "mlp.fc1"},
      {"mlp.down", "mlp.fc2"},
      {"residual.0.conv", "residual.conv1"},
      {"residual.0.norm", "residual.norm1"},
      {"residual.1.conv", "residual.conv2"},
      {"residual.1.norm", "residual.norm2"},
      {"residual.2.conv", "residual.conv3"},
      {"residual.2.norm", "residual.norm3"},
  });

  VitDetBlock() = default;

  VitDetBlock(const models::VitDetConfig& config, Index layer)
      : attention_norm(config.hidden_size, config.layer_norm_eps),
        attention(config.hidden_size, config.num_attention_heads, attention_of(config, layer)),
        mlp_norm(config.hidden_size, config.layer_norm_eps),
        mlp(config.hidden_size, config.mlp_ratio * config.hidden_size, config.hidden_act,
            config.dropout_prob),
        drop_path{drop_path_at(layer, config.num_hidden_layers, config.drop_path_rate)} {
    initialize_normally<T, Device>(attention.qkv, config.initializer_range);
    initialize_normally<T, Device>(attention.output, config.initializer_range);
    initialize_normally<T, Device>(mlp, config.initializer_range);
    if (std::ranges::count(config.residual_block_indices, layer) == 0) return;
    const Index narrow = config.hidden_size / 2;
    bottleneck.emplace_back(config.hidden_size, narrow, 1);
    bottleneck.emplace_back(narrow, narrow, 3);
    bottleneck.emplace_back(narrow, config.hidden_size, 1);
    nn::init::constant_(bottleneck.back().norm.weight, 0);  // so that it starts by adding nothing
  }

  void visit(auto& member) {
    member("norm1", attention_norm);
    member("attention", attention);
    member("norm2", mlp_norm);
    member("mlp", mlp);
    member("drop_path", drop_path);
    member("residual", bottleneck);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const {
    const auto mixed = mlp_norm(x, drop_path(attention(attention_norm(x))));
    Tensor<T, Device> y = mixed.sum + drop_path(mlp.dropout(mlp(mixed.output)));
    if (bottleneck.empty()) return y;
    const Tensor<T, Device> narrow = nn::activate(bottleneck[0](y), mlp.activation);
    return y + bottleneck[2](nn::activate(bottleneck[1](narrow), mlp.activation));
  }

 private:
  static nn::WindowAttentionOptions attention_of(const models::VitDetConfig& config, Index layer) {
    const Index window =
        std::ranges::count(config.window_block_indices, layer) > 0 ? config.window_size : 0;
    nn::WindowAttentionOptions options{.window_size = window, .qkv_bias = config.qkv_bias};
    if (config.use_relative_position_embeddings) {
      options.relative_positions =
          window > 0 ? Size2d(window) : patch_grid(config.image_size, config.patch_size, "VitDet");
    }
    return options;
  }
};

}  // namespace detail

namespace models {

/// Maps images [batch, channels, height, width] of any size to a map [batch, hidden_size, rows,
/// columns] with one cell for each patch.
template <Floating T, DeviceTag Device = Cpu>
struct VitDet {
  VitDetConfig config;
  Parameter<T, Device> positions;  ///< a plain ViT's table; its first row is never read
  nn::PatchEmbedding<T, Device> patches;
  std::vector<detail::VitDetBlock<T, Device>> blocks;

  static constexpr nn::LayerStack layer_stack{"encoder.layer", {"embeddings"}};

  VitDet() = default;

  explicit VitDet(VitDetConfig settings)
      : config(std::move(settings)),
        patches(config.num_channels, config.hidden_size, config.patch_size) {
    if (config.use_absolute_position_embeddings) {
      const Size2d grid = grid_of(config.pretrain_image_size);
      positions =
          Parameter<T, Device>::zeros({1, 1 + grid.height * grid.width, config.hidden_size});
    }
    detail::initialize_normally<T, Device>(*this, config.initializer_range);
    for (Index layer = 0; layer < config.num_hidden_layers; ++layer) {
      blocks.emplace_back(config, layer);
    }
  }

  void visit(auto& member) {
    member("config", config);
    member("embeddings.position_embeddings", positions);
    member("embeddings.projection", patches);
    member("encoder.layer", blocks);
  }

  /// The result is a view of memory with its channels last.
  Tensor<T, Device> operator()(const Tensor<T, Device>& images) const {
    const Size2d grid = grid_of(detail::ImageAxes(images.shape(), false, "VitDet").size());
    Tensor<T, Device> x =
        patches(images).reshape({images.size(0), grid.height, grid.width, config.hidden_size});
    if (positions.defined()) {
      x = x +
          detail::patch_positions<T, Device>(positions, grid_of(config.pretrain_image_size), grid);
    }
    return detail::run_blocks(blocks, config.gradient_checkpointing, x).permute({0, 3, 1, 2});
  }

 private:
  Size2d grid_of(Size2d size) const {
    return detail::patch_grid(size, config.patch_size, "VitDet");
  }
};

}  // namespace models
}  // namespace retape
