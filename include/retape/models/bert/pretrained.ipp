#pragma once

#include <string>

#include "retape/models/bert/pretrained.hpp"
#include "retape/models/common/pretrained.hpp"

namespace retape::detail {

/// Reads the family, and sets the defaults that depend on it.
inline void read_bert_model_type(const io::ConfigFields& fields, models::BertConfig& config) {
  // The oldest files have no model_type.
  const bool has_type = fields.is_set("model_type");
  if (has_type ? fields.holds("model_type", "roberta")
               : fields.architecture().starts_with("Roberta")) {
    config.model_type = "roberta";
    config.vocab_size = 50265;
    config.pad_token_id = 1;
  } else if (has_type && !fields.holds("model_type", "bert")) {
    fields.refuse("model_type", R"("bert" or "roberta"; nothing else is supported)");
  }
}

/// classifier_pooling is retape's own key. An export has it only where it matters.
inline void bert_pooling_field(const io::ConfigFields& fields, models::BertConfig& config) {
  using models::Pooling;
  Pooling& pooling = config.classifier_pooling;
  if (fields.writing() &&
      (pooling == Pooling::pooler || !fields.architecture().ends_with("Classification"))) {
    return;
  }
  fields.choice("classifier_pooling", pooling,
                {{"cls", Pooling::cls}, {"mean", Pooling::mean}, {"pooler", Pooling::pooler}});
  // RoBERTa's head reads the first token in transformers too.
  if (!config.is_roberta() || pooling != Pooling::cls) {
    fields.refuse_in_transformers(
        join("its classifier_pooling is ", pooling == Pooling::cls ? "cls" : "mean"));
  }
}

RETAPE_INLINE io::StoredNames bert_names() {
  // With untied embeddings, transformers 4 stores only the head's `bias`, while transformers 5
  // stores both and uses `decoder.bias`.
  return {.prefixes = {"bert.", "roberta."},
          .tied = {"cls.predictions.decoder.*", "lm_head.decoder.*"},
          .duplicated = {{"cls.predictions.decoder.bias", "cls.predictions.bias"},
                         {"lm_head.decoder.bias", "lm_head.bias"}}};
}

RETAPE_INLINE io::PretrainedFormat bert_format(const models::BertConfig& config, const char* head) {
  return {{config, join(config.is_roberta() ? "Roberta" : "Bert", head)}, bert_names()};
}

}  // namespace retape::detail

namespace retape::models {

RETAPE_INLINE void config_fields(const io::ConfigFields& fields, BertConfig& config) {
  if (fields.reading()) detail::read_bert_model_type(fields, config);
  fields.constant("model_type", config.model_type);
  detail::encoder_fields(fields, config);
  fields.size("vocab_size", config.vocab_size);
  fields.size("max_position_embeddings", config.max_position_embeddings);
  fields.size("type_vocab_size", config.type_vocab_size);
  fields.size("pad_token_id", config.pad_token_id, 0);
  fields.fraction("classifier_dropout", config.classifier_dropout);
  fields.flag("tie_word_embeddings", config.tie_word_embeddings);
  detail::bert_pooling_field(fields, config);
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
