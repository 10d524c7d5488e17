#pragma once

#include <array>
#include <string>
#include <utility>

#include "retape/models/bert/pretrained.hpp"
#include "retape/models/common/pretrained.hpp"

namespace retape::detail {

/// Each model_type, with the start of its classes' names in transformers.
inline constexpr std::array<std::pair<const char*, const char*>, 4> bert_families{
    {{"bert", "Bert"},
     {"roberta", "Roberta"},
     {"xlm-roberta", "XLMRoberta"},
     {"distilbert", "DistilBert"}}};

/// Reads the family, and sets the defaults that depend on it.
inline void read_bert_model_type(const io::ConfigFields& fields, models::BertConfig& config) {
  // The oldest files have no model_type.
  const bool has_type = fields.is_set("model_type");
  for (const auto& [type, classes] : bert_families) {
    if (has_type ? fields.holds("model_type", type) : fields.architecture().starts_with(classes))
      config.model_type = type;
  }
  if (has_type && !fields.holds("model_type", config.model_type)) {
    fields.refuse("model_type",
                  R"("bert", "roberta", "xlm-roberta" or "distilbert"; nothing else is supported)");
  }
  if (config.model_type == "roberta") config.vocab_size = 50265;
  if (config.is_roberta()) config.pad_token_id = 1;
  if (!config.is_distilbert()) return;
  config.num_hidden_layers = 6;
  config.classifier_dropout = 0.2;
}

/// DistilBERT has its own names for BERT's keys, and no key for the norms' epsilon.
inline void distilbert_fields(const io::ConfigFields& fields, models::BertConfig& config) {
  erase_conditional_keys(fields);
  fields.size("dim", config.hidden_size);
  fields.size("n_layers", config.num_hidden_layers, 0, io::ConfigFields::max_layers);
  fields.size("n_heads", config.num_attention_heads);
  fields.size("hidden_dim", config.intermediate_size);
  // transformers takes these three keys as other names for the first three.
  fields.expect("hidden_size", config.hidden_size);
  fields.expect("num_hidden_layers", config.num_hidden_layers);
  fields.expect("num_attention_heads", config.num_attention_heads);
  fields.expect("is_decoder", false);
  fields.expect("is_causal", false);
  fields.activation("activation", config.hidden_act);
  fields.fraction("dropout", config.hidden_dropout_prob);
  fields.fraction("attention_dropout", config.attention_probs_dropout_prob);
  double head_dropout = config.classifier_dropout.value_or(config.hidden_dropout_prob);
  fields.fraction("seq_classif_dropout", head_dropout);
  config.classifier_dropout = head_dropout;
  fields.fraction("initializer_range", config.initializer_range);
  fields.classifier_labels(config.num_labels, config.id2label);
}

/// classifier_pooling is retape's own key. An export has it only where it matters.
inline void bert_pooling_field(const io::ConfigFields& fields, models::BertConfig& config) {
  using models::Pooling;
  Pooling& pooling = config.classifier_pooling;
  if (fields.writing() &&
      (pooling == Pooling::pooler || !fields.architecture().ends_with("SequenceClassification"))) {
    return;
  }
  fields.choice("classifier_pooling", pooling,
                {{"cls", Pooling::cls}, {"mean", Pooling::mean}, {"pooler", Pooling::pooler}});
  // A head without a pooler reads the first token in transformers too.
  if (config.head_reads_pooler() || pooling != Pooling::cls) {
    fields.refuse_in_transformers(
        join("its classifier_pooling is ", pooling == Pooling::cls ? "cls" : "mean"));
  }
}

RETAPE_INLINE io::StoredNames bert_names() {
  // With untied embeddings, transformers 4 stores only the head's `bias`, while transformers 5
  // stores both and uses `decoder.bias`.
  return {.prefixes = {"bert.", "roberta.", "distilbert."},
          .tied = {"cls.predictions.decoder.*", "lm_head.decoder.*", "vocab_projector.weight"},
          .duplicated = {{"cls.predictions.decoder.bias", "cls.predictions.bias"},
                         {"lm_head.decoder.bias", "lm_head.bias"}}};
}

RETAPE_INLINE io::PretrainedFormat bert_format(const models::BertConfig& config, const char* head) {
  std::string architecture = head;
  for (const auto& [type, classes] : bert_families) {
    if (config.model_type == type) architecture.insert(0, classes);
  }
  return {{config, architecture}, bert_names()};
}

}  // namespace retape::detail

namespace retape::models {

RETAPE_INLINE void config_fields(const io::ConfigFields& fields, BertConfig& config) {
  if (fields.reading()) detail::read_bert_model_type(fields, config);
  fields.constant("model_type", config.model_type);
  if (config.is_distilbert()) {
    detail::distilbert_fields(fields, config);
  } else {
    detail::encoder_fields(fields, config);
    fields.size("type_vocab_size", config.type_vocab_size);
    fields.fraction("classifier_dropout", config.classifier_dropout);
  }
  fields.size("vocab_size", config.vocab_size);
  fields.size("max_position_embeddings", config.max_position_embeddings);
  fields.size("pad_token_id", config.pad_token_id, 0);
  fields.flag("tie_word_embeddings", config.tie_word_embeddings);
  if (fields.writing() && !config.problem_type.empty())
    fields.text("problem_type", config.problem_type);
  detail::bert_pooling_field(fields, config);  // which may replace that key
  if (fields.writing()) return;
  detail::check_bert_config(config, fields.where());
  const Index rows = config.vocab_size + config.max_position_embeddings + config.type_vocab_size +
                     config.hidden_size + config.num_labels;
  fields.limit_weights(detail::tower_weights(fields, config, config.intermediate_size, rows));
}

}  // namespace retape::models

namespace retape::io {

RETAPE_INLINE models::BertConfig read_bert_config(const std::filesystem::path& folder) {
  return read_config<models::BertConfig>(folder, "read_bert_config");
}

}  // namespace retape::io
