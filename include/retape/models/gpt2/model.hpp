// GPT-2 (Radford et al., 2019), with the parameter names of Hugging Face's. This folder uses only
// public names.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "retape/models/common/causal_lm.hpp"
#include "retape/models/gpt2/config.hpp"
#include "retape/nn/embedding.hpp"
#include "retape/nn/members.hpp"
#include "retape/nn/transformer.hpp"
#include "retape/tensor/checkpoint.hpp"

namespace retape::models {

template <Floating T, DeviceTag Device = Cpu>
struct Gpt2Block : nn::TransformerBlock<T, Device, nn::PackedAttention<T, Device>> {
  static constexpr auto renames = std::to_array<nn::Rename>({
      {"attention_norm", "ln_1"},
      {"attention.qkv", "attn.c_attn"},
      {"attention.output", "attn.c_proj"},
      {"mlp_norm", "ln_2"},
      {"mlp.up", "mlp.c_fc"},
      {"mlp.down", "mlp.c_proj"},
  });

  Gpt2Block() = default;

  explicit Gpt2Block(const Gpt2Config& config)
      : Gpt2Block::TransformerBlock(config.n_embd, config.n_head,
                                    config.n_inner.value_or(4 * config.n_embd),
                                    {.activation = config.activation_function,
                                     .dropout = config.resid_pdrop,
                                     .attention_dropout = config.attn_pdrop,
                                     .layer_norm_eps = config.layer_norm_epsilon}) {
    // The layers that add to the residual stream start smaller, the more of them there are.
    const double stddev = config.initializer_range;
    const double of_branches = stddev / std::sqrt(2 * static_cast<double>(config.n_layer));
    this->attention.qkv.initialize_normally(stddev);
    this->attention.output.initialize_normally(of_branches);
    this->mlp.up.initialize_normally(stddev);
    this->mlp.down.initialize_normally(of_branches);
  }
};

template <Floating T, DeviceTag Device = Cpu>
struct Gpt2ForCausalLM : CausalLM<Gpt2ForCausalLM<T, Device>, T, Device> {
  Gpt2Config config;
  nn::Embedding<T, Device> words, positions;
  nn::Dropout dropout;
  std::vector<Gpt2Block<T, Device>> blocks;
  nn::LayerNorm<T, Device> norm;
  nn::Linear<T, Device> head;

  static constexpr nn::LayerStack layer_stack{"transformer.h",
                                              {"transformer.wte", "transformer.wpe"}};

  Gpt2ForCausalLM() = default;

  explicit Gpt2ForCausalLM(Gpt2Config settings)
      : config(std::move(settings)),
        words(config.vocab_size, config.n_embd),
        positions(config.n_positions, config.n_embd),
        dropout{config.embd_pdrop},
        norm(config.n_embd, config.layer_norm_epsilon) {
    nn::init::embedding_(words.weight, config.initializer_range);
    nn::init::embedding_(positions.weight, config.initializer_range);
    for (Index layer = 0; layer < config.n_layer; ++layer) blocks.emplace_back(config);
    if (config.tie_word_embeddings) {
      head.weight.tie(words.weight);
    } else {
      head = nn::Linear<T, Device>(config.n_embd, config.vocab_size, false);
      head.initialize_normally(config.initializer_range);
    }
  }

  void visit(auto& member) {
    member("config", config);
    member("transformer.wte", words);
    member("transformer.wpe", positions);
    member("transformer.drop", dropout);
    member("transformer.h", blocks);
    member("transformer.ln_f", norm);
    member("lm_head", head);
  }

  Tensor<T, Device> decode(const Tensor<T, Device>& embeddings,
                           const DecoderContext<T, Device>& context) const {
    require(context.length <= max_length(), "Gpt2", "a text has ", context.length,
            " tokens, but the model has positions for ", max_length());
    Tensor<T, Device> x = dropout(embeddings + positions(context.positions));
    for (std::size_t k = 0; k < blocks.size(); ++k) {
      x = checkpoint([&] { return blocks[k](x, context.mask_of(k)); },
                     {.enabled = config.gradient_checkpointing});
    }
    return norm(x);
  }

  Index max_length() const { return config.max_length(); }
  const std::vector<Index>& end_tokens() const { return config.eos_token_id; }
};

}  // namespace retape::models
