// The settings of BERT and its relatives, and their presets.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "retape/nn/activation.hpp"

namespace retape {

namespace models {

/// How a sequence's tokens become one vector.
enum class Pooling : std::uint8_t {
  cls,     ///< the first token
  mean,    ///< the mean of those that are not padding
  pooler,  ///< tanh(linear(first token))
};

/// The fields have the names of Hugging Face's BERT. The defaults are BERT-base.
struct BertConfig {
  /// "bert", "roberta", "xlm-roberta" or "distilbert".
  std::string model_type = "bert";
  Index vocab_size = 30522;
  Index hidden_size = 768;
  Index num_hidden_layers = 12;
  Index num_attention_heads = 12;
  Index intermediate_size = 3072;
  Index max_position_embeddings = 512;
  Index type_vocab_size = 2;  ///< DistilBERT has no token types, and ignores a batch's
  /// Looking this token up gives its row no gradient. RoBERTa's positions count on from it.
  std::optional<Index> pad_token_id = 0;
  nn::Activation hidden_act = nn::Activation::gelu;
  double hidden_dropout_prob = 0.1;
  double attention_probs_dropout_prob = 0.1;
  /// The default is `hidden_dropout_prob`.
  std::optional<double> classifier_dropout{};
  double layer_norm_eps = 1e-12;
  /// The standard deviation of the normal initial weights.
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
  /// What an export tells transformers of its labels, such as "multi_label_classification". If this
  /// is empty, the source's key stays as long as the head and the labels do.
  std::string problem_type{};

  /// XLM-RoBERTa differs from RoBERTa only in its tokenizer.
  bool is_roberta() const { return model_type == "roberta" || model_type == "xlm-roberta"; }
  bool is_distilbert() const { return model_type == "distilbert"; }

  /// Whether a classifier reads the pooler. The other families' heads have a layer in its place.
  bool head_reads_pooler() const { return model_type == "bert"; }

  /// The most tokens in a row of the input.
  Index max_length() const;
};

/// `name` is `bert-tiny`, `bert-mini`, `bert-small`, `bert-base` or `roberta-base`.
BertConfig bert_preset(std::string_view name);

}  // namespace models

namespace detail {

/// Refuses the settings that the layers' own constructors would not notice. Errors start with
/// `where`.
void check_bert_config(const models::BertConfig& config, std::string_view where);

}  // namespace detail
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/models/bert/config.ipp"
#endif
