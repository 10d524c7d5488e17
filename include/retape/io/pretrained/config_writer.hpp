// The config.json of an export.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "retape/io/pretrained/config_fields.hpp"
#include "retape/io/pretrained/retape_only.hpp"

namespace retape::detail {

/// The mirror of ConfigFields, so that one list of fields serves both ways.
class FieldWriter {
 public:
  explicit FieldWriter(nlohmann::json& json) : json_(&json) {}

  /// A tower's own dtype would outweigh the export's.
  FieldWriter section(const char* key) const {
    nlohmann::json& nested = (*json_)[key];
    if (!nested.is_object()) nested = nlohmann::json::object();
    for (const char* stale : {"dtype", "torch_dtype"}) nested.erase(stale);
    return FieldWriter(nested);
  }

  void expect(const char* key, const nlohmann::json& value) const { (*json_)[key] = value; }
  void size(const char* key, Index value, auto... /*range*/) const { expect(key, value); }
  void number(const char* key, double value, auto... /*range*/) const { expect(key, value); }
  void square(const char* key, Index value) const { expect(key, value); }
  void fraction(const char* key, double value) const { expect(key, value); }
  void flag(const char* key, bool value) const { expect(key, value); }
  void layers(const char* key, const std::vector<Index>& value) const { expect(key, value); }
  void choice(const char* key, auto value, const auto& names) const {
    expect(key, name_in(names, value));
  }
  void sides(const char* key, Size2d value) const {
    expect(key, value.height);
    if (value.height != value.width) expect(key, {value.height, value.width});
  }

 private:
  nlohmann::json* json_;
};

/// The source's keys, without those that describe its file, its run or its code.
inline nlohmann::json inherited_keys(const std::string& source_json) {
  if (source_json.empty()) return nlohmann::json::object();
  nlohmann::json json = parse_json(source_json, "save_pretrained", "the config's source_json");
  require(json.is_object(), "save_pretrained", "the config's source_json is no JSON object");
  for (const char* key :
       {"_name_or_path", "_commit_hash", "_num_labels", "auto_map", "classifier_pooling",
        "drop_path_rate", "gradient_checkpointing", "head_dim", "image_token_id", "label2id",
        "num_labels", "transformers_version", "transformers_weights"}) {
    json.erase(key);
  }
  unmark_retape_only(json);
  return json;
}

inline nlohmann::json model_json(const std::string& source_json, const char* model_type,
                                 const char* architecture) {
  nlohmann::json json = inherited_keys(source_json);
  json["model_type"] = model_type;
  json["architectures"] = nlohmann::json::array({architecture});
  return json;
}

/// Writes label2id, and returns id2label.
inline nlohmann::json write_labels(nlohmann::json& json, Index num_labels,
                                   const std::vector<std::string>& id2label) {
  nlohmann::json labels = nlohmann::json::object();
  for (Index id = 0; id < num_labels; ++id) {
    const std::string name = id < std::ssize(id2label) ? id2label[id] : join("LABEL_", id);
    labels[std::to_string(id)] = name;
    json["label2id"][name] = id;
  }
  return labels;
}

/// What the source said of its task holds only for the same head with the same labels.
inline void write_head(nlohmann::json& json, const std::string& architecture, Index num_labels,
                       const std::vector<std::string>& id2label) {
  const nlohmann::json architectures = nlohmann::json::array({architecture});
  nlohmann::json labels;
  if (architecture.ends_with("Classification")) labels = write_labels(json, num_labels, id2label);
  // transformers writes no id2label for its default of two.
  const nlohmann::json& before = json["id2label"];
  const bool same_labels =
      before.is_null() ? id2label.empty() && num_labels == 2 : before == labels;
  if (json["architectures"] != architectures || !same_labels) {
    for (const char* key :
         {"finetuning_task", "problem_type", "sbert_ce_default_activation_function"}) {
      json.erase(key);
    }
  }
  json["architectures"] = architectures;
  json["id2label"] = labels;
  if (labels.is_null()) json.erase("id2label");
}

template <class Config>
nlohmann::json encoder_json(const Config& config, const std::string& architecture) {
  nlohmann::json json = inherited_keys(config.source_json);
  write_head(json, architecture, config.num_labels, config.id2label);
  if (json["pooler_output_size"] != config.hidden_size) json.erase("pooler_output_size");
  tower_fields(FieldWriter(json), config);
  json["hidden_dropout_prob"] = config.hidden_dropout_prob;
  json["attention_probs_dropout_prob"] = config.attention_probs_dropout_prob;
  json["initializer_range"] = config.initializer_range;
  return json;
}

/// `head` ends the name of the class in transformers: "Model", "ForMaskedLM" and so on.
inline nlohmann::json config_json(const models::BertConfig& config, std::string_view head) {
  nlohmann::json json = encoder_json(config, join(config.is_roberta() ? "Roberta" : "Bert", head));
  json["model_type"] = config.model_type;
  json["vocab_size"] = config.vocab_size;
  json["max_position_embeddings"] = config.max_position_embeddings;
  json["type_vocab_size"] = config.type_vocab_size;
  json["pad_token_id"] = nullptr;
  if (config.pad_token_id) json["pad_token_id"] = *config.pad_token_id;
  json["classifier_dropout"] = nullptr;
  if (config.classifier_dropout) json["classifier_dropout"] = *config.classifier_dropout;
  json["tie_word_embeddings"] = config.tie_word_embeddings;
  if (config.classifier_pooling != models::Pooling::pooler && head.ends_with("Classification")) {
    const std::string pooling = name_in(pooling_names, config.classifier_pooling);
    json["classifier_pooling"] = pooling;
    // RoBERTa's head reads the first token in transformers too.
    if (!config.is_roberta() || config.classifier_pooling != models::Pooling::cls) {
      mark_retape_only(json, "its classifier_pooling is " + pooling);
    }
  }
  return json;
}

inline nlohmann::json config_json(const models::VitConfig& config, std::string_view head) {
  nlohmann::json json = encoder_json(config, join("ViT", head));
  json["model_type"] = "vit";
  FieldWriter(json).sides("image_size", config.image_size);
  json["patch_size"] = config.patch_size;
  json["num_channels"] = config.num_channels;
  json["qkv_bias"] = config.qkv_bias;
  if (config.drop_path_rate != 0) json["drop_path_rate"] = config.drop_path_rate;
  return json;
}

}  // namespace retape::detail
