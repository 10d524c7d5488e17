// BERT with SQuAD's head. torch_bert.py has its twin.
#pragma once

#include <string_view>

#include "types.hpp"

namespace bench {

/// The defaults are BERT-base, at SQuAD's usual length.
struct BertConfig {
  Index vocabulary = 30522;
  Index positions = 512;
  Index width = 768;
  Index layers = 12;
  Index heads = 12;
  Index mlp_width = 3072;
  Index length = 384;
};

inline BertConfig bert_preset(std::string_view name) {
  if (name == "bert-toy") return {50, 32, 64, 2, 4, 128, 24};
  rt::require(name == "bert-base", "bert_preset", "'", name,
              "' is unknown; choose bert-toy or bert-base");
  return {};
}

inline rt::models::BertConfig model_config(const BertConfig& config, double dropout) {
  return {.vocab_size = config.vocabulary,
          .hidden_size = config.width,
          .num_hidden_layers = config.layers,
          .num_attention_heads = config.heads,
          .intermediate_size = config.mlp_width,
          .max_position_embeddings = config.positions,
          .hidden_dropout_prob = dropout,
          .attention_probs_dropout_prob = dropout};
}

struct Bert {
  rt::models::Bert<bf16, Cuda> encoder;
  rt::nn::Linear<bf16, Cuda> span;

  Bert(const BertConfig& config, double dropout)
      : encoder(model_config(config, dropout), false),
        span(rt::detail::normal_linear<bf16, Cuda>(config.width, 2,
                                                   encoder.config.initializer_range)) {}

  void visit(auto& member) {
    member("bert", encoder);
    member("span", span);
  }

  /// Logits [tokens, 2] of an answer's first and last token.
  Values operator()(const rt::models::TokenBatch<Cuda>& batch) const {
    return span(encoder(batch));
  }
};

}  // namespace bench
