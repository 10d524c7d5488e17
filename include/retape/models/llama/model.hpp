// Llama (Touvron et al., 2023) and the decoders that share its block: Mistral, Qwen2 and Qwen3. The
// parameters have the names of Hugging Face's. This folder uses only public names.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "retape/models/common/causal_lm.hpp"
#include "retape/models/llama/config.hpp"
#include "retape/nn/embedding.hpp"
#include "retape/nn/feed_forward.hpp"
#include "retape/nn/members.hpp"
#include "retape/nn/normalization.hpp"
#include "retape/tensor/checkpoint.hpp"

namespace retape::models {

template <Floating T, DeviceTag Device = Cpu>
struct LlamaBlock {
  using Values = Tensor<T, Device>;

  nn::RMSNorm<T, Device> attention_norm;
  nn::Linear<T, Device> query, key, value, output;
  nn::RMSNorm<T, Device> query_norm, key_norm;  ///< only Qwen3 has these
  nn::RMSNorm<T, Device> mlp_norm;
  nn::GatedFeedForward<T, Device> mlp;
  Index head_width = 0;
  std::optional<Index> sliding_window;
  double dropout = 0;
  bool training = true;

  static constexpr auto renames = std::to_array<nn::Rename>({
      {"mlp.gate", "mlp.gate_proj"},
      {"mlp.up", "mlp.up_proj"},
      {"mlp.down", "mlp.down_proj"},
  });

  LlamaBlock() = default;

  LlamaBlock(const LlamaConfig& config, Index layer)
      : attention_norm(config.hidden_size, config.rms_norm_eps),
        query(config.hidden_size, config.num_attention_heads * config.head_width(),
              config.attention_bias || config.model_type == "qwen2"),
        key(config.hidden_size, config.key_value_heads() * config.head_width(),
            query.bias.defined()),
        value(config.hidden_size, key.weight.size(0), query.bias.defined()),
        output(query.weight.size(0), config.hidden_size, config.attention_bias),
        mlp_norm(config.hidden_size, config.rms_norm_eps),
        mlp(config.hidden_size, config.intermediate_size, config.hidden_act, config.mlp_bias),
        head_width(config.head_width()),
        sliding_window(config.window_of(layer)),
        dropout(config.attention_dropout) {
    if (config.model_type == "qwen3") {
      query_norm = nn::RMSNorm<T, Device>(head_width, config.rms_norm_eps);
      key_norm = nn::RMSNorm<T, Device>(head_width, config.rms_norm_eps);
    }
    for (auto* each : {&query, &key, &value, &output, &mlp.gate, &mlp.up, &mlp.down}) {
      each->initialize_normally(config.initializer_range);
    }
  }

  void visit(auto& member) {
    member("input_layernorm", attention_norm);
    member("self_attn.q_proj", query);
    member("self_attn.k_proj", key);
    member("self_attn.v_proj", value);
    member("self_attn.o_proj", output);
    member("self_attn.q_norm", query_norm);
    member("self_attn.k_norm", key_norm);
    member("post_attention_layernorm", mlp_norm);
    member("mlp", mlp);
    member("head_width", head_width);
    member("sliding_window", sliding_window);
    member("dropout", dropout);
  }

  /// `angles` is the `rotary_table` of the tokens' positions.
  Values operator()(const Values& x, const Tensor<Wide<T>, Device>& angles,
                    nn::AttentionMask<T, Device> mask) const {
    const auto turned = [&](const Values& projected, const nn::RMSNorm<T, Device>& norm) {
      return rotary(norm.weight.defined() ? norm(by_head(projected)) : by_head(projected), angles);
    };
    auto [queries, keys, values] = nn::project(attention_norm(x), query, key, value);
    queries = turned(queries, query_norm);
    keys = turned(keys, key_norm);
    mask.sliding_window = sliding_window;
    const Values heads = nn::attend(queries, keys, by_head(values), mask, training ? dropout : 0);
    const Values sum = output.fused(heads, {.residual = x});
    return mlp(mlp_norm(sum), sum);
  }

 private:
  Values by_head(const Values& x) const {
    Shape shape = x.shape().with(-1, x.size(-1) / head_width);
    shape.push_back(head_width);
    return x.reshape(shape);
  }
};

template <Floating T, DeviceTag Device = Cpu>
struct LlamaForCausalLM : CausalLM<LlamaForCausalLM<T, Device>, T, Device> {
  LlamaConfig config;
  nn::Embedding<T, Device> words;
  std::vector<LlamaBlock<T, Device>> blocks;
  nn::RMSNorm<T, Device> norm;
  nn::Linear<T, Device> head;

  static constexpr nn::LayerStack layer_stack{"model.layers", {"model.embed_tokens"}};

  LlamaForCausalLM() = default;

  explicit LlamaForCausalLM(LlamaConfig settings)
      : config(std::move(settings)),
        words(config.vocab_size, config.hidden_size, config.pad_token_id),
        norm(config.hidden_size, config.rms_norm_eps) {
    config.check("LlamaForCausalLM");
    nn::init::embedding_(words.weight, config.initializer_range, config.pad_token_id);
    for (Index layer = 0; layer < config.num_hidden_layers; ++layer) {
      blocks.emplace_back(config, layer);
    }
    if (config.tie_word_embeddings) {
      head.weight.tie(words.weight);
    } else {
      head = nn::Linear<T, Device>(config.hidden_size, config.vocab_size, false);
      head.initialize_normally(config.initializer_range);
    }
  }

  void visit(auto& member) {
    member("config", config);
    member("model.embed_tokens", words);
    member("model.layers", blocks);
    member("model.norm", norm);
    member("lm_head", head);
  }

  Tensor<T, Device> decode(Tensor<T, Device> x, const DecoderContext<T, Device>& context) const {
    const auto angles =
        rotary_table<T>(context.positions, config.head_width(), config.rope_parameters);
    for (std::size_t k = 0; k < blocks.size(); ++k) {
      x = checkpoint([&] { return blocks[k](x, angles, context.mask_of(k)); },
                     {.enabled = config.gradient_checkpointing});
    }
    return norm(x);
  }

  Index max_length() const { return config.max_length(); }
  const std::vector<Index>& end_tokens() const { return config.eos_token_id; }
};

}  // namespace retape::models
