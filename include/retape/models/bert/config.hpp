#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "retape/nn/feed_forward.hpp"

namespace retape {

namespace models {

/// How a sequence's tokens become one vector.
enum class Pooling : std::uint8_t {
  cls,     ///< the first token
  mean,    ///< the mean of those that are not padding
  pooler,  ///< tanh(linear(first token))
};

/// Hugging Face's fields. The defaults are BERT-base.
struct BertConfig {
  /// "bert" or "roberta".
  std::string model_type = "bert";
  Index vocab_size = 30522;
  Index hidden_size = 768;
  Index num_hidden_layers = 12;
  Index num_attention_heads = 12;
  Index intermediate_size = 3072;
  Index max_position_embeddings = 512;
  Index type_vocab_size = 2;
  /// Looking this token up gives its row no gradient. RoBERTa's positions count on from it.
  std::optional<Index> pad_token_id = 0;
  nn::Activation hidden_act = nn::Activation::gelu;
  double hidden_dropout_prob = 0.1;
  double attention_probs_dropout_prob = 0.1;
  /// By default `hidden_dropout_prob`.
  std::optional<double> classifier_dropout{};
  double layer_norm_eps = 1e-12;
  /// The deviation of the normal initial weights.
  double initializer_range = 0.02;
  bool tie_word_embeddings = true;
  Index num_labels = 2;
  /// Empty, or a name for each of the `num_labels` classes.
  std::vector<std::string> id2label{};
  /// What a classifier reads. transformers refuses an export whose pooling it does not have.
  Pooling classifier_pooling = Pooling::pooler;
  /// Makes each block a checkpointed segment.
  bool gradient_checkpointing = false;
  /// The config.json that this was read from, if any. An export keeps its other keys.
  std::string source_json{};

  bool is_roberta() const { return model_type == "roberta"; }

  /// The most tokens in a row of the input.
  Index max_length() const {
    return max_position_embeddings - (is_roberta() ? pad_token_id.value_or(0) + 1 : 0);
  }
};

/// `bert-tiny`, `bert-mini`, `bert-small`, `bert-base` or `roberta-base`.
inline BertConfig bert_preset(std::string_view name) {
  const auto sized = [](Index layers, Index width) {
    return BertConfig{.hidden_size = width,
                      .num_hidden_layers = layers,
                      .num_attention_heads = width / 64,
                      .intermediate_size = 4 * width};
  };
  if (name == "bert-tiny") return sized(2, 128);
  if (name == "bert-mini") return sized(4, 256);
  if (name == "bert-small") return sized(4, 512);
  if (name == "bert-base") return {};
  require(name == "roberta-base", "bert_preset", "'", name,
          "' is unknown; choose bert-tiny, bert-mini, bert-small, bert-base or roberta-base");
  return {.model_type = "roberta",
          .vocab_size = 50265,
          .max_position_embeddings = 514,
          .type_vocab_size = 1,
          .pad_token_id = 1,
          .layer_norm_eps = 1e-5};
}

}  // namespace models

namespace detail {

/// What the layers' own constructors would not notice. Errors start with `where`.
inline void check_bert_config(const models::BertConfig& config, std::string_view where) {
  require(config.model_type == "bert" || config.is_roberta(), where, "model_type '",
          config.model_type, "' is not supported; it must be 'bert' or 'roberta'");
  require(config.num_hidden_layers >= 0, where,
          "num_hidden_layers must not be negative, but it is ", config.num_hidden_layers);
  require(config.type_vocab_size > 0, where, "type_vocab_size must be positive, but it is ",
          config.type_vocab_size);
  require(config.pad_token_id.has_value() || !config.is_roberta(), where,
          "RoBERTa needs a pad_token_id to number its positions");
  const Index pad = config.pad_token_id.value_or(0);
  require(pad >= 0 && pad < config.vocab_size, where, "pad_token_id ", pad,
          " is not a token of the vocab_size ", config.vocab_size);
  require(config.max_length() > 0, where, "max_position_embeddings ",
          config.max_position_embeddings, " leaves no position for a token");
}

}  // namespace detail
}  // namespace retape
