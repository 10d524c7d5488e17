// The OPT language model (Zhang et al., 2022), with the parameter names of Hugging Face's.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "retape/models/common/construction.hpp"
#include "retape/models/opt/config.hpp"
#include "retape/nn/transformer.hpp"
#include "retape/ops/ranking.hpp"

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

struct GenerateOptions {
  /// Generation stops earlier if the model's positions run out.
  Index max_new_tokens = 30;
  /// The default is the config's end token.
  std::optional<Index> eos_token_id{};
  /// Only tokens below this are chosen, since a model may have more than its tokenizer.
  std::optional<Index> vocab_size{};
};

/// A causal language model with a tied head. Rows are padded on the right, which needs no mask.
template <Floating T, DeviceTag Device = Cpu>
struct OptForCausalLM {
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

  /// Returns the logits [batch, length, vocab_size] of each token's successor.
  Tensor<T, Device> operator()(const Tensor<Index, Device>& input_ids) const {
    return head(decode(words(input_ids)));
  }

  /// Maps embeddings [batch, length, hidden_size] to the hidden states that `head` reads.
  Tensor<T, Device> decode(const Tensor<T, Device>& embeddings) const {
    return norm(detail::run_blocks(blocks, config.gradient_checkpointing, placed(embeddings, 0),
                                   nn::AttentionMask<T, Device>{.is_causal = true}));
  }

  /// Gives the hidden states [count, hidden_size] at the places `row * length + column`. What comes
  /// after a row's last place, such as its padding, is not computed.
  Tensor<T, Device> decode(const Tensor<T, Device>& embeddings, std::vector<Index> places) const {
    const Tensor<T, Device> all = placed(embeddings, 0).flatten(0, 1);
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

  /// Continues each row of embeddings with the likeliest token, up to the end token, which is left
  /// out. Call `nn::eval` first.
  std::vector<std::vector<Index>> generate(const Tensor<T, Device>& embeddings,
                                           const GenerateOptions& options = {}) const {
    const NoGrad no_grad;
    Tensor<T, Device> x = placed(embeddings, 0);
    const Index start = x.size(1);
    const Index most = std::min(options.max_new_tokens, config.max_position_embeddings + 1 - start);
    std::vector<nn::KeyValueCache<T, Device>> caches(blocks.size());
    std::vector<std::vector<Index>> rows(x.size(0));
    for (Index done = 0, open = x.size(0); done < most && open > 0; ++done) {
      for (std::size_t k = 0; k < blocks.size(); ++k) {
        x = blocks[k](x, {.is_causal = true, .cache = &caches[k]});
      }
      const Tensor<T, Device> logits = head(norm(x.select(1, -1)));
      const Tensor<Index, Device> next =
          argmax(logits.slice(1, 0, options.vocab_size.value_or(config.vocab_size)), 1);
      open =
          extend(rows, done, next.to_vector(), options.eos_token_id.value_or(config.eos_token_id));
      if (done + 1 < most) x = placed(words(next.unsqueeze(1)), start + done);
    }
    return rows;
  }

 private:
  static constexpr Index first_position = 2;

  Tensor<T, Device> placed(const Tensor<T, Device>& embeddings, Index start) const {
    require(embeddings.dim() == 3 && embeddings.size(2) == config.hidden_size, "Opt",
            "embeddings of shape ", embeddings.shape(), " must be [batch, length, ",
            config.hidden_size, "]");
    detail::check_token_rows(embeddings.shape().slice(0, 2), config.max_position_embeddings, "Opt");
    return embeddings + positions.weight.narrow(0, first_position + start, embeddings.size(1));
  }

  /// Appends `next` to the rows that have not ended, which are those with `length` tokens. Returns
  /// how many rows have still not ended.
  static Index extend(std::vector<std::vector<Index>>& rows, Index length,
                      const std::vector<Index>& next, Index end_token) {
    Index open = 0;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      if (std::ssize(rows[row]) < length || next[row] == end_token) continue;
      rows[row].push_back(next[row]);
      ++open;
    }
    return open;
  }
};

}  // namespace models
}  // namespace retape
