// How sentence-transformers prepares a text before its model reads it.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <string>

#include <retape/data/tokenizer_files.hpp>

#include "../common/model_folder.hpp"

namespace trainer {

/// sentence_bert_config.json and config_sentence_transformers.json. A key that would change the
/// embeddings in a way that retape cannot follow is refused.
class SentenceSettings {
 public:
  explicit SentenceSettings(const std::filesystem::path& folder)
      : general_(json_if_there(folder / general_file)), general_path_(folder / general_file) {
    // An earlier export kept these keys of the model that it came from, but was trained without.
    if (rt::data::is_earlier_export(folder)) {
      for (const char* key : {"model_type", "truncate_dim"}) general_.erase(key);
    }
    applies = !general_.contains("model_type") || general_["model_type"] == "SentenceTransformer";
    if (!applies) {
      general_.clear();
      return;
    }
    read_prompt();
    for (const std::string name :
         {"bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"}) {
      const std::filesystem::path path = folder / ("sentence_" + name + "_config.json");
      const nlohmann::json keys = json_if_there(path);
      if (keys.empty()) continue;
      read_transformer(keys, path.string());
      break;
    }
  }

  void require_whole_embeddings(Index width) const {
    const nlohmann::json kept = general_.value("truncate_dim", nlohmann::json());
    rt::require(kept.is_null() || (kept.is_number() && kept >= width), general_path_.string(),
                "truncate_dim is ", kept.dump(), ", but retape compares all ", width,
                " numbers of an embedding; to do the same, remove the key");
  }

  Files exported(Index max_length) const {
    nlohmann::json keys = task_lengths_;
    keys["max_seq_length"] = max_length;
    keys["do_lower_case"] = do_lower_case;
    Files files{{"sentence_bert_config.json", keys.dump(2) + '\n'}};
    if (general_.empty()) return files;
    nlohmann::json general = general_;
    if (general.contains("similarity_fn_name")) general["similarity_fn_name"] = "cosine";
    files[general_file] = general.dump(2) + '\n';
    return files;
  }

  /// sentence-transformers passes over all files of its other kinds, such as a CrossEncoder's.
  bool applies = true;
  bool do_lower_case = false;
  nlohmann::json max_seq_length;  ///< null if the folder states none
  std::string prompt;             ///< goes before every text

 private:
  static constexpr const char* general_file = "config_sentence_transformers.json";

  void read_prompt() {
    const nlohmann::json name = general_.value("default_prompt_name", nlohmann::json());
    if (name.is_null()) return;
    // sentence-transformers always has these two, empty unless the file says otherwise.
    nlohmann::json prompts{{"query", nullptr}, {"document", nullptr}};
    if (general_.contains("prompts") && general_["prompts"].is_object()) {
      prompts.update(general_["prompts"]);
    }
    const auto found = name.is_string() ? prompts.find(name.get<std::string>()) : prompts.end();
    rt::require(found != prompts.end() && (found->is_string() || found->is_null()),
                general_path_.string(), "default_prompt_name is ", name.dump(),
                ", but prompts has no text of that name");
    if (found->is_string()) prompt = found->get<std::string>();
  }

  void read_transformer(const nlohmann::json& keys, const std::string& path) {
    const nlohmann::json usual = nlohmann::json::parse(R"({
      "transformer_task": "feature-extraction", "module_output_name": "token_embeddings",
      "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}
    })");
    max_seq_length = keys.value("max_seq_length", nlohmann::json());
    for (const auto& [key, given] : keys.items()) {
      nlohmann::json value = given;
      if (key == "max_seq_length" || key == "unpad_inputs" || key == "backend") continue;
      if (value.is_object()) value.erase("trust_remote_code");
      const bool is_for_tokenizer = key == "tokenizer_args" || key == "processor_kwargs";
      if (is_for_tokenizer && value.contains("model_max_length")) {
        max_seq_length = value["model_max_length"];
        value.erase("model_max_length");
      }
      if (key == "do_lower_case" && value.is_boolean()) {
        do_lower_case = value.get<bool>();
      } else if (key == "query_length" || key == "document_length") {
        task_lengths_[key] = value;
      } else {
        rt::require(value.empty() || (usual.contains(key) && usual[key] == value), path, key,
                    " is ", value.dump().substr(0, 200), ", which retape does not support");
      }
    }
  }

  nlohmann::json general_;
  std::filesystem::path general_path_;
  nlohmann::json task_lengths_;  ///< only encode_query and encode_document use them
};

}  // namespace trainer
