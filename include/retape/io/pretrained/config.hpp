// Reads the config.json of a BERT or a ViT. Needs nlohmann-json.
#pragma once

#include <filesystem>
#include <string>

#include "retape/io/pretrained/config_fields.hpp"
#include "retape/io/pretrained/config_refusals.hpp"

namespace retape {

namespace detail {

/// What BERT's and ViT's configurations have in common.
template <class Config>
void read_encoder_fields(const ConfigFields& fields, Config& config) {
  fields.expect("is_decoder", false);
  fields.expect("add_cross_attention", false);
  fields.expect("position_embedding_type", "absolute");
  refuse_shared_keys(fields, /*is_causal=*/false);
  tower_fields(fields, config);
  fields.fraction("hidden_dropout_prob", config.hidden_dropout_prob);
  fields.fraction("attention_probs_dropout_prob", config.attention_probs_dropout_prob);
  fields.fraction("initializer_range", config.initializer_range);
  fields.labels(config.num_labels, config.id2label);
  config.source_json = fields.json().dump();
}

/// `embedding_rows` counts the vectors of `hidden_size` numbers before the first block.
void limit_weights(const ConfigFields& fields, const auto& config, double embedding_rows) {
  const auto head_rows = static_cast<double>(config.hidden_size + config.num_labels);
  fields.limit_weights(
      fields.tower_weights(config, config.intermediate_size, embedding_rows + head_rows));
}

inline bool architecture_starts_with(const ConfigFields& fields, const std::string& start) {
  const nlohmann::json* classes = fields.find("architectures");
  return classes != nullptr && classes->dump().starts_with("[\"" + start);
}

/// The oldest files have no model_type.
inline std::string bert_model_type(const ConfigFields& fields) {
  if (!fields.is_set("model_type")) {
    return architecture_starts_with(fields, "Roberta") ? "roberta" : "bert";
  }
  const nlohmann::json& type = *fields.find("model_type");
  if (type != "bert" && type != "roberta") {
    fields.refuse("model_type", R"("bert" or "roberta"; nothing else is supported)");
  }
  return type.get<std::string>();
}

}  // namespace detail

namespace io {

/// From `folder`/config.json, of a BERT or a RoBERTa. Absent keys get transformers' defaults.
inline models::BertConfig read_bert_config(const std::filesystem::path& folder) {
  const detail::ConfigFields fields(folder, "read_bert_config");
  models::BertConfig config{.model_type = detail::bert_model_type(fields)};
  Index pad = 0;
  if (config.is_roberta()) {
    config.vocab_size = 50265;
    pad = 1;
  }
  detail::read_encoder_fields(fields, config);
  fields.size("vocab_size", config.vocab_size);
  fields.size("max_position_embeddings", config.max_position_embeddings);
  fields.size("type_vocab_size", config.type_vocab_size);
  if (fields.is_null("pad_token_id")) {
    config.pad_token_id.reset();
  } else {
    fields.size("pad_token_id", pad, 0);
    config.pad_token_id = pad;
  }
  if (fields.is_set("classifier_dropout")) {
    fields.fraction("classifier_dropout", config.classifier_dropout.emplace());
  }
  fields.flag("tie_word_embeddings", config.tie_word_embeddings);
  fields.choice("classifier_pooling", config.classifier_pooling, detail::pooling_names);
  detail::check_bert_config(config, fields.where());
  detail::limit_weights(fields, config,
                        static_cast<double>(config.vocab_size + config.max_position_embeddings +
                                            config.type_vocab_size));
  return config;
}

/// From `folder`/config.json. Absent keys get transformers' defaults.
inline models::VitConfig read_vit_config(const std::filesystem::path& folder) {
  const detail::ConfigFields fields(folder, "read_vit_config");
  fields.expect("model_type", "vit");
  fields.expect("pooler_act", "tanh");
  models::VitConfig config;
  detail::read_encoder_fields(fields, config);
  fields.square("patch_size", config.patch_size);
  fields.sides("image_size", config.image_size);
  fields.size("num_channels", config.num_channels);
  fields.flag("qkv_bias", config.qkv_bias);
  fields.fraction("drop_path_rate", config.drop_path_rate);
  detail::limit_weights(
      fields, config, fields.patch_rows(config.image_size, config.patch_size, config.num_channels));
  fields.expect("head_dim", config.hidden_size / config.num_attention_heads);
  if (!detail::architecture_starts_with(fields, "ViTForImageClassification")) {  // it has no pooler
    fields.expect("pooler_output_size", config.hidden_size);
  }
  return config;
}

}  // namespace io
}  // namespace retape
