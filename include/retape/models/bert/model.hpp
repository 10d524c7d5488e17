// The encoder of BERT (Devlin et al., 2018) and RoBERTa (Liu et al., 2019), with the parameter
// names of Hugging Face's.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "retape/models/bert/config.hpp"
#include "retape/models/common/construction.hpp"
#include "retape/nn/embedding.hpp"
#include "retape/nn/module.hpp"
#include "retape/nn/transformer.hpp"
#include "retape/ops/reductions.hpp"
#include "retape/tensor/checkpoint.hpp"
#include "retape/tensor/unary.hpp"

namespace retape {

namespace models {

/// The input of a text encoder. Each tensor is [batch, length].
template <DeviceTag Device = Cpu>
struct TokenBatch {
  Tensor<Index, Device> input_ids{};
  /// True for padding: the opposite of Hugging Face's `attention_mask`. Undefined means none.
  Tensor<bool, Device> key_padding_mask{};
  /// Undefined means zeros.
  Tensor<Index, Device> token_type_ids{};
};

}  // namespace models

namespace detail {

template <Floating T, DeviceTag Device>
struct BertBlock : nn::TransformerBlock<T, Device> {
  using nn::TransformerBlock<T, Device>::TransformerBlock;

  static constexpr auto renames = std::to_array<nn::Rename>({
      {"attention.output", "attention.output.dense"},
      {"attention", "attention.self"},
      {"attention_norm", "attention.output.LayerNorm"},
      {"mlp_norm", "output.LayerNorm"},
      {"mlp.up", "intermediate.dense"},
      {"mlp.down", "output.dense"},
  });
};

/// Takes [batch, width] from [batch, length, width]. An empty batch may have length 0.
template <Floating T, DeviceTag Device>
Tensor<T, Device> first_token(const Tensor<T, Device>& tokens) {
  return tokens.narrow(1, 0, std::min<Index>(tokens.size(1), 1))
      .reshape({tokens.size(0), tokens.size(2)});
}

/// Averages the tokens that are not padding. It is a matmul, which needs no masked copy of the
/// tokens. A row that is all padding gives zeros.
template <Floating T, DeviceTag Device>
Tensor<T, Device> mean_token(const Tensor<T, Device>& tokens, const Tensor<bool, Device>& padding) {
  auto counted = ones<Wide<T>, Device>(tokens.shape().slice(0, 2));
  if (padding.defined()) counted = masked_fill(counted, padding, 0);
  const auto shares = cast<T>(counted / clamp_min(sum(counted, 1, true), 1));
  return matmul(shares.unsqueeze(1), tokens).squeeze(1);
}

}  // namespace detail

namespace models {

/// Maps token ids to hidden states [batch, length, hidden_size]. `config.model_type` makes it BERT
/// or RoBERTa.
template <Floating T, DeviceTag Device = Cpu>
struct Bert {
  BertConfig config;
  nn::Embedding<T, Device> words, positions, token_types;
  nn::LayerNorm<T, Device> norm;
  nn::Dropout dropout;
  std::vector<detail::BertBlock<T, Device>> blocks;
  nn::Linear<T, Device> pooler;

  static constexpr nn::LayerStack layer_stack{"encoder.layer", {"embeddings"}};

  Bert() = default;
  explicit Bert(BertConfig settings, bool with_pooler = true)
      : config(std::move(settings)),
        norm(config.hidden_size, config.layer_norm_eps),
        dropout{config.hidden_dropout_prob} {
    detail::check_bert_config(config, "Bert");
    const auto table = [&](Index rows, std::optional<Index> padding) {
      return detail::normal_embedding<T, Device>(rows, config.hidden_size, config.initializer_range,
                                                 padding);
    };
    words = table(config.vocab_size, config.pad_token_id);
    positions = table(config.max_position_embeddings,
                      config.is_roberta() ? config.pad_token_id : std::nullopt);
    token_types = table(config.type_vocab_size, {});
    for (Index layer = 0; layer < config.num_hidden_layers; ++layer) {
      blocks.emplace_back(
          config.hidden_size, config.num_attention_heads, config.intermediate_size,
          nn::TransformerBlockOptions{.norm_first = false,
                                      .activation = config.hidden_act,
                                      .dropout = config.hidden_dropout_prob,
                                      .attention_dropout = config.attention_probs_dropout_prob,
                                      .layer_norm_eps = config.layer_norm_eps});
      detail::initialize_normally<T, Device>(blocks.back(), config.initializer_range);
    }
    if (!with_pooler) return;
    pooler = detail::normal_linear<T, Device>(config.hidden_size, config.hidden_size,
                                              config.initializer_range);
  }

  void visit(auto& member) {
    member("config", config);
    member("embeddings.word_embeddings", words);
    member("embeddings.position_embeddings", positions);
    member("embeddings.token_type_embeddings", token_types);
    member("embeddings.LayerNorm", norm);
    member("embeddings.dropout", dropout);
    member("encoder.layer", blocks);
    member("pooler.dense", pooler);
  }

  Tensor<T, Device> operator()(const TokenBatch<Device>& batch) const {
    check(batch);
    return detail::run_blocks(
        blocks, config.gradient_checkpointing, dropout(norm(summed_embeddings(batch))),
        nn::AttentionMask<T, Device>{.key_padding_mask = batch.key_padding_mask});
  }

  /// Gives one vector for each row: [batch, hidden_size].
  Tensor<T, Device> embed(const TokenBatch<Device>& batch, Pooling pooling) const {
    require(pooling != Pooling::pooler || pooler.weight.defined(), "Bert",
            "it was constructed without a pooler");
    const Tensor<T, Device> tokens = (*this)(batch);
    if (pooling == Pooling::mean) return detail::mean_token(tokens, batch.key_padding_mask);
    if (pooling == Pooling::cls) return detail::first_token(tokens);
    return tanh(pooler(detail::first_token(tokens)));
  }

 private:
  void check(const TokenBatch<Device>& batch) const {
    require(batch.input_ids.defined(), "Bert", "the batch has no input_ids");
    const Shape& shape = batch.input_ids.shape();
    if (shape != Shape{0, 0}) detail::check_token_rows(shape, config.max_length(), "Bert");
    const auto check_shape = [&](const auto& field, std::string_view name) {
      if (!field.defined()) return;
      require(field.shape() == shape, "Bert", name, " has shape ", field.shape(), " and input_ids ",
              shape, "; they must be equal");
    };
    check_shape(batch.key_padding_mask, "key_padding_mask");
    check_shape(batch.token_type_ids, "token_type_ids");
  }

  /// Rows that the whole batch shares are views of their tables, and broadcast.
  Tensor<T, Device> summed_embeddings(const TokenBatch<Device>& batch) const {
    const Tensor<Index, Device>& ids = batch.input_ids;
    const Tensor<T, Device> tokens = words(ids);
    const Tensor<T, Device> types = batch.token_type_ids.defined()
                                        ? token_types(batch.token_type_ids)
                                        : token_types.weight.select(0, 0);
    const Tensor<T, Device> places = config.is_roberta()
                                         ? positions(roberta_positions(ids))
                                         : positions.weight.narrow(0, 0, ids.size(1));
    return tokens + types + places;
  }

  /// The padding token has the position `pad_token_id`, and the others count on from there.
  Tensor<Index, Device> roberta_positions(const Tensor<Index, Device>& ids) const {
    const Index pad = config.pad_token_id.value_or(0);
    const auto counted = cast<Index>(ids != pad);
    return cumsum(counted, 1) * counted + pad;
  }
};

}  // namespace models
}  // namespace retape
