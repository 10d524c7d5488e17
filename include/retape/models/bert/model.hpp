// The encoder of BERT (Devlin et al., 2018), RoBERTa (Liu et al., 2019), XLM-RoBERTa (Conneau et
// al., 2019) and DistilBERT (Sanh et al., 2019), with the parameter names of Hugging Face's.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "retape/models/bert/batch.hpp"
#include "retape/models/bert/config.hpp"
#include "retape/models/common/construction.hpp"
#include "retape/nn/embedding.hpp"
#include "retape/nn/module.hpp"
#include "retape/nn/transformer.hpp"
#include "retape/ops/reductions.hpp"
#include "retape/tensor/checkpoint.hpp"
#include "retape/tensor/unary.hpp"

namespace retape {

namespace detail {

inline constexpr auto bert_block_names = std::to_array<nn::Rename>({
    {"attention.output", "attention.output.dense"},
    {"attention", "attention.self"},
    {"attention_norm", "attention.output.LayerNorm"},
    {"mlp_norm", "output.LayerNorm"},
    {"mlp.up", "intermediate.dense"},
    {"mlp.down", "output.dense"},
});

inline constexpr auto distilbert_block_names = std::to_array<nn::Rename>({
    {"attention.query", "attention.q_lin"},
    {"attention.key", "attention.k_lin"},
    {"attention.value", "attention.v_lin"},
    {"attention.output", "attention.out_lin"},
    {"attention_norm", "sa_layer_norm"},
    {"mlp_norm", "output_layer_norm"},
    {"mlp.up", "ffn.lin1"},
    {"mlp.down", "ffn.lin2"},
});

template <Floating T, DeviceTag Device>
struct BertBlock : nn::TransformerBlock<T, Device> {
  using nn::TransformerBlock<T, Device>::TransformerBlock;

  /// Only DistilBERT's blocks have no dropout after their attention.
  std::span<const nn::Rename> renames() const {
    if (this->dropout_after_attention) return bert_block_names;
    return distilbert_block_names;
  }
};

}  // namespace detail

namespace models {

/// Maps token ids to hidden states. `config.model_type` chooses the family. DistilBERT has no
/// pooler.
template <Floating T, DeviceTag Device = Cpu>
struct Bert {
  BertConfig config;
  nn::Embedding<T, Device> words, positions, token_types;
  nn::LayerNorm<T, Device> norm;
  nn::Dropout dropout;
  std::vector<detail::BertBlock<T, Device>> blocks;
  nn::Linear<T, Device> pooler;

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
    if (!config.is_distilbert()) token_types = table(config.type_vocab_size, {});
    for (Index layer = 0; layer < config.num_hidden_layers; ++layer) {
      blocks.emplace_back(
          config.hidden_size, config.num_attention_heads, config.intermediate_size,
          nn::TransformerBlockOptions{.norm_first = false,
                                      .activation = config.hidden_act,
                                      .dropout = config.hidden_dropout_prob,
                                      .attention_dropout = config.attention_probs_dropout_prob,
                                      .layer_norm_eps = config.layer_norm_eps,
                                      .dropout_after_attention = !config.is_distilbert()});
      detail::initialize_normally<T, Device>(blocks.back(), config.initializer_range);
    }
    if (!with_pooler || config.is_distilbert()) return;
    pooler = detail::normal_linear<T, Device>(config.hidden_size, config.hidden_size,
                                              config.initializer_range);
  }

  nn::LayerStack layer_stack() const { return {blocks_name(), {"embeddings"}}; }

  void visit(auto& member) {
    member("config", config);
    member("embeddings.word_embeddings", words);
    member("embeddings.position_embeddings", positions);
    member("embeddings.token_type_embeddings", token_types);
    member("embeddings.LayerNorm", norm);
    member("embeddings.dropout", dropout);
    member(blocks_name(), blocks);
    member("pooler.dense", pooler);
  }

  /// Gives a hidden state for each of the batch's ids. Those of a padded batch include the padding.
  Tensor<T, Device> operator()(const TokenBatch<Device>& batch) const {
    check(batch);
    return encode({batch, positions_of(batch)});
  }

  /// Gives [count, hidden_size] for the places `row * length + column`, or for those tokens of a
  /// packed batch. It computes no padding, unless a place is padding itself.
  Tensor<T, Device> operator()(const TokenBatch<Device>& batch,
                               const Tensor<Index, Device>& places) const {
    check(batch);
    if (const auto real = real_tokens(batch); real && places.dim() == 1) {
      if (const auto tokens = real->find(places.to_vector())) {
        return index_select(encode(packed(batch, *real)), 0, detail::index_tensor<Device>(*tokens));
      }
    }
    return index_select((*this)(batch).flatten(0, -2), 0, places);
  }

  /// Gives one vector for each text: [batch, hidden_size]. It computes no padding, unless it has to
  /// read a first token that is padding.
  Tensor<T, Device> embed(const TokenBatch<Device>& batch, Pooling pooling) const {
    require(pooling != Pooling::pooler || pooler.weight.defined(), "Bert",
            "it was constructed without a pooler");
    check(batch);
    if (pooling == Pooling::mean) return mean_token(batch);
    if (pooling == Pooling::cls) return first_token(batch);
    return tanh(pooler(first_token(batch)));
  }

 private:
  using Indices = Tensor<Index, Device>;

  struct Input {
    TokenBatch<Device> batch;
    Indices positions;  ///< undefined if they are the columns of a padded batch
  };

  const char* blocks_name() const {
    return config.is_distilbert() ? "transformer.layer" : "encoder.layer";
  }

  void check(const TokenBatch<Device>& batch) const {
    require(batch.input_ids.defined(), "Bert", "the batch has no input_ids");
    const Shape& shape = batch.input_ids.shape();
    if (batch.offsets.defined()) {
      require(shape.rank() == 1 && !batch.key_padding_mask.defined(), "Bert",
              "a batch with offsets has input_ids of shape [tokens], and no key_padding_mask");
      detail::check_packed(shape, batch.offsets, "Bert", "input_ids");
      detail::check_token_rows(
          {batch.offsets.count(), std::max<Index>(batch.offsets.max_length(), 1)},
          config.max_length(), "Bert");
    } else if (shape != Shape{0, 0}) {
      detail::check_token_rows(shape, config.max_length(), "Bert");
    }
    const auto check_shape = [&](const auto& field, std::string_view name) {
      if (!field.defined()) return;
      require(field.shape() == shape, "Bert", name, " has shape ", field.shape(), " and input_ids ",
              shape, "; they must be equal");
    };
    check_shape(batch.key_padding_mask, "key_padding_mask");
    check_shape(batch.token_type_ids, "token_type_ids");
  }

  /// Gives nothing for a batch without a mask. Reading the mask makes a GPU's host wait.
  static std::optional<detail::RealTokens> real_tokens(const TokenBatch<Device>& batch) {
    if (!batch.key_padding_mask.defined()) return std::nullopt;
    return detail::RealTokens(batch.key_padding_mask.to_vector(), batch.input_ids.size(0));
  }

  /// Each token keeps its position, even where padding comes before it.
  Input packed(const TokenBatch<Device>& batch, const detail::RealTokens& real) const {
    const Indices places = detail::index_tensor<Device>(real.places);
    const auto pick = [&](const Indices& all) {
      return all.defined() ? index_select(all.flatten(), 0, places) : all;
    };
    const Indices& ids = batch.input_ids;
    const Indices all_positions = config.is_roberta()
                                      ? positions_of(batch)
                                      : arange<Index, Device>(ids.size(1)).expand(ids.shape());
    return {{pick(ids), {}, pick(batch.token_type_ids), real.offsets}, pick(all_positions)};
  }

  Tensor<T, Device> encode(const Input& input) const {
    return detail::run_blocks(blocks, config.gradient_checkpointing, embeddings(input),
                              mask_of(input.batch));
  }

  /// A text without tokens gives zeros, whether or not the others make the batch stay padded.
  Tensor<T, Device> first_token(const TokenBatch<Device>& batch) const {
    const auto first_of = [&](const Input& input) {
      return detail::run_blocks_for(nn::Token::first, blocks, config.gradient_checkpointing,
                                    embeddings(input), mask_of(input.batch));
    };
    const auto real = real_tokens(batch);
    if (!real) return first_of({batch, positions_of(batch)});
    std::vector<Index> firsts;
    std::vector<bool> empty;
    for (Index row = 0; row < real->offsets.count(); ++row) {
      empty.push_back(real->offsets.length(row) == 0);
      if (!empty.back()) firsts.push_back(row * batch.input_ids.size(1));
    }
    if (real->find(firsts)) return first_of(packed(batch, *real));
    return masked_fill(first_of({batch, positions_of(batch)}),
                       tensor<bool, Device>({empty.size(), 1}, empty), 0);
  }

  /// A text without tokens gives zeros.
  Tensor<T, Device> mean_token(const TokenBatch<Device>& batch) const {
    if (const auto real = real_tokens(batch)) {
      return sequence_mean(encode(packed(batch, *real)), real->offsets);
    }
    const Tensor<T, Device> tokens = (*this)(batch);
    if (batch.offsets.defined()) return sequence_mean(tokens, batch.offsets);
    const std::vector<Index> lengths(tokens.size(0), tokens.size(1));
    return sequence_mean(tokens.flatten(0, 1), SequenceOffsets::from_lengths(lengths));
  }

  static nn::AttentionMask<T, Device> mask_of(const TokenBatch<Device>& batch) {
    return {.key_padding_mask = batch.key_padding_mask, .offsets = batch.offsets};
  }

  /// Rows that the whole batch shares are views of their tables, and broadcast.
  Tensor<T, Device> embeddings(const Input& input) const {
    const TokenBatch<Device>& batch = input.batch;
    const Tensor<T, Device> tokens = words(batch.input_ids);
    Tensor<T, Device> types;
    if (!config.is_distilbert()) {
      types = batch.token_type_ids.defined() ? token_types(batch.token_type_ids)
                                             : token_types.weight.select(0, 0);
    }
    const Tensor<T, Device> places = input.positions.defined()
                                         ? positions(input.positions)
                                         : positions.weight.narrow(0, 0, batch.input_ids.size(1));
    if (!types.defined()) return dropout(norm(tokens + places));
    return dropout(norm(tokens + types + places));
  }

  /// In RoBERTa, the padding token has the position `pad_token_id`, and the others count on from
  /// there.
  Indices positions_of(const TokenBatch<Device>& batch) const {
    const SequenceOffsets& offsets = batch.offsets;
    if (!config.is_roberta()) {
      return offsets.defined() ? detail::index_tensor<Device>(offsets.positions()) : Indices{};
    }
    const Index pad = config.pad_token_id.value_or(0);
    const Indices counted = cast<Index>(batch.input_ids != pad);
    Indices so_far = cumsum(counted, -1);
    if (offsets.defined()) {
      std::vector<Index> starts = offsets.sequence_ids();
      for (Index& start : starts) start = offsets.start(start);
      so_far = so_far - index_select(so_far - counted, 0, detail::index_tensor<Device>(starts));
    }
    return so_far * counted + pad;
  }
};

}  // namespace models
}  // namespace retape
