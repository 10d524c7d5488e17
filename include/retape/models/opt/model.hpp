// The OPT language model (Zhang et al., 2022), with the parameter names of Hugging Face's.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "retape/models/common/causal_lm.hpp"
#include "retape/models/common/construction.hpp"
#include "retape/models/opt/config.hpp"
#include "retape/nn/transformer.hpp"

namespace retape {
namespace detail {

template <Floating T, DeviceTag Device>
struct OptBlock : nn::TransformerBlock<T, Device> {
  using nn::TransformerBlock<T, Device>::TransformerBlock;
  static constexpr auto renames = std::to_array<nn::Rename>({
      {"attention.query", "self_attn.q_proj"},
      {"attention.key", "self_attn.k_proj"},
      {"attention.value", "self_attn.v_proj"},
      {"attention.output", "self_attn.out_proj"},
      {"attention_norm", "self_attn_layer_norm"},
      {"mlp_norm", "final_layer_norm"},
      {"mlp.up", "fc1"},
      {"mlp.down", "fc2"},
  });
};

}  // namespace detail

namespace models {

/// A causal language model with a tied head.
template <Floating T, DeviceTag Device = Cpu>
struct OptForCausalLM : CausalLM<OptForCausalLM<T, Device>, T, Device> {
  OptConfig config;
  nn::Embedding<T, Device> words, positions;
  nn::LayerNorm<T, Device> norm;
  std::vector<detail::OptBlock<T, Device>> blocks;
  nn::Linear<T, Device> head;

  static constexpr nn::LayerStack layer_stack{
      "model.decoder.layers", {"model.decoder.embed_tokens", "model.decoder.embed_positions"}};

  OptForCausalLM() = default;

  explicit OptForCausalLM(OptConfig settings)
      : config(std::move(settings)),
        words(detail::normal_embedding<T, Device>(config.vocab_size, config.hidden_size,
                                                  config.init_std, config.pad_token_id)),
        positions(detail::normal_embedding<T, Device>(
            first_position + config.max_position_embeddings, config.hidden_size, config.init_std)),
        norm(config.hidden_size) {
    for (Index layer = 0; layer < config.num_hidden_layers; ++layer) {
      blocks.emplace_back(
          config.hidden_size, config.num_attention_heads, config.ffn_dim,
          nn::TransformerBlockOptions{.activation = config.activation_function,
                                      .dropout = config.dropout,
                                      .attention_dropout = config.attention_dropout});
      detail::initialize_normally<T, Device>(blocks.back(), config.init_std);
    }
    head.weight.tie(words.weight);
  }

  void visit(auto& member) {
    member("config", config);
    member("model.decoder.embed_tokens", words);
    member("model.decoder.embed_positions", positions);
    member("model.decoder.final_layer_norm", norm);
    member("model.decoder.layers", blocks);
    member("lm_head", head);
  }

  /// Maps embeddings [batch, length, hidden_size] to the hidden states that `head` reads.
  Tensor<T, Device> decode(const Tensor<T, Device>& embeddings) const {
    return norm(detail::run_blocks(blocks, config.gradient_checkpointing, placed(embeddings),
                                   nn::AttentionMask<T, Device>{.is_causal = true}));
  }

  /// Gives the hidden states [count, hidden_size] at the places `row * length + column`. What comes
  /// after a row's last place, such as its padding, is not computed.
  Tensor<T, Device> decode(const Tensor<T, Device>& embeddings, std::vector<Index> places) const {
    const Tensor<T, Device> all = placed(embeddings).flatten(0, 1);
    const Index length = embeddings.size(1);
    std::vector<Index> lengths(embeddings.size(0));
    for (const Index place : places) {
      require(place >= 0 && place < all.size(0), "Opt", "the position ", place,
              " is outside embeddings of shape ", embeddings.shape());
      lengths[place / length] = std::max(lengths[place / length], place % length + 1);
    }
    const SequenceOffsets offsets = SequenceOffsets::from_lengths(lengths);
    for (Index& place : places) place = offsets.start(place / length) + place % length;
    const Tensor<T, Device> hidden = detail::run_blocks(
        blocks, config.gradient_checkpointing,
        index_select(all, 0, detail::index_tensor<Device>(detail::leading_places(offsets, length))),
        nn::AttentionMask<T, Device>{.is_causal = true, .offsets = offsets});
    return norm(index_select(hidden, 0, detail::index_tensor<Device>(places)));
  }

  /// The form of `decode` that CausalLM calls.
  Tensor<T, Device> decode(const Tensor<T, Device>& embeddings,
                           const DecoderContext<T, Device>& context) const {
    const Shape longest{1, context.length};  // nvcc garbles these braces inside the call
    detail::check_token_rows(longest, max_length(), "Opt");
    Tensor<T, Device> x = embeddings + positions(context.positions + first_position);
    for (std::size_t k = 0; k < blocks.size(); ++k) {
      x = checkpoint([&] { return blocks[k](x, context.mask_of(k)); },
                     {.enabled = config.gradient_checkpointing});
    }
    return norm(x);
  }

  Index max_length() const { return config.max_position_embeddings; }
  std::vector<Index> end_tokens() const { return {config.eos_token_id}; }

 private:
  static constexpr Index first_position = 2;

  Tensor<T, Device> placed(const Tensor<T, Device>& embeddings) const {
    require(embeddings.dim() == 3 && embeddings.size(2) == config.hidden_size, "Opt",
            "embeddings of shape ", embeddings.shape(), " must be [batch, length, ",
            config.hidden_size, "]");
    detail::check_token_rows(embeddings.shape().slice(0, 2), config.max_position_embeddings, "Opt");
    return embeddings + positions.weight.narrow(0, first_position, embeddings.size(1));
  }
};

}  // namespace models
}  // namespace retape
