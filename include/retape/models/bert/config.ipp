#pragma once

#include <string_view>

#include "retape/models/bert/config.hpp"

namespace retape::models {

RETAPE_INLINE Index BertConfig::max_length() const {
  return max_position_embeddings - (is_roberta() ? pad_token_id.value_or(0) + 1 : 0);
}

RETAPE_INLINE BertConfig bert_preset(std::string_view name) {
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

}  // namespace retape::models

namespace retape::detail {

RETAPE_INLINE void check_bert_config(const models::BertConfig& config, std::string_view where) {
  require(config.model_type == "bert" || config.is_roberta() || config.is_distilbert(), where,
          "model_type '", config.model_type,
          "' is not supported; it must be 'bert', 'roberta', 'xlm-roberta' or 'distilbert'");
  require(config.num_hidden_layers >= 0, where,
          "num_hidden_layers must not be negative, but it is ", config.num_hidden_layers);
  require(config.type_vocab_size > 0, where, "type_vocab_size must be positive, but it is ",
          config.type_vocab_size);
  require(config.pad_token_id.has_value() || !config.is_roberta(), where,
          "RoBERTa needs a pad_token_id to number its positions");
  require(!config.is_distilbert() || config.layer_norm_eps == 1e-12, where,
          "DistilBERT's layer_norm_eps is always 1e-12, and its config.json cannot hold another");
  const Index pad = config.pad_token_id.value_or(0);
  require(pad >= 0 && pad < config.vocab_size, where, "pad_token_id ", pad,
          " is not a token of the vocab_size ", config.vocab_size);
  require(config.max_length() > 0, where, "max_position_embeddings ",
          config.max_position_embeddings, " leaves no position for a token");
}

}  // namespace retape::detail
