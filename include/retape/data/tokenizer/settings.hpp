// The files beside a tokenizer.json that transformers reads with it.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <set>
#include <string>
#include <system_error>
#include <utility>

#include "retape/data/json.hpp"
#include "retape/data/tokenizer/field.hpp"

namespace retape::detail::tokenizing {

inline bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// A JSON object from a file. A missing file counts as an empty one.
struct SettingsFile {
  SettingsFile() = default;
  explicit SettingsFile(const std::filesystem::path& file)
      : path(file.string()), present(is_present(file)) {
    if (present) json = read_json(file, "Tokenizer");
  }

  Field operator[](const std::string& key) const { return Field(json, path)[key]; }
  bool has(const std::string& key) const { return json.contains(key); }

  std::string path;
  bool present = false;
  nlohmann::json json = nlohmann::json::object();
};

/// Whether Python takes the value for true.
inline bool is_set(const Field& field) {
  const nlohmann::json& value = field.json();
  return !value.empty() && value != false && value != 0 && value != "";
}

struct Settings {
  /// An export's tokenizer_config.json has this key once its files agree with each other.
  static constexpr const char* export_key = "exported_by";

  Settings() = default;
  explicit Settings(const std::filesystem::path& folder)
      : config(folder / "tokenizer_config.json"), model(folder / "config.json") {
    if (config.has("added_tokens_decoder")) return;  // which replaces both older files
    special_tokens_map = SettingsFile(folder / "special_tokens_map.json");
    added_tokens = SettingsFile(folder / "added_tokens.json");
  }

  /// Any key of special_tokens_map.json overrides that of tokenizer_config.json.
  Field operator[](const std::string& key) const {
    return special_tokens_map.has(key) ? special_tokens_map[key] : config[key];
  }
  bool has(const std::string& key) const { return special_tokens_map.has(key) || config.has(key); }

  std::set<std::string> keys() const {
    std::set<std::string> all;
    for (const SettingsFile* file : {&config, &special_tokens_map}) {
      for (const auto& entry : file->json.items()) all.insert(entry.key());
    }
    return all;
  }

  /// Refuses the keys that make transformers take its tokenizer from somewhere else.
  void refuse_unsupported() const {
    for (const char* key : {"fast_tokenizer_files", "fix_mistral_regex", "gguf_file", "init_inputs",
                            "tokenizer_padding", "tokenizer_truncation"}) {
      if (is_set((*this)[key])) (*this)[key].refuse("it is not supported");
    }
    // Beside a tokenizer.json, transformers drops these two from tokenizer_config.json only.
    for (const char* key : {"add_bos_token", "add_eos_token"}) {
      if (special_tokens_map.has(key)) special_tokens_map[key].refuse("it is not supported");
    }
    const Field code = config["auto_map"];
    if (is_set(code.json().is_object() ? code["AutoTokenizer"] : code)) {
      code.refuse("a tokenizer with its own Python code is not supported");
    }
  }

  /// Whether a trainer exported this folder when retape still read tokenizer.json alone. Only
  /// retape writes a config.json with both names of the dtype and no version of transformers.
  bool is_earlier_export() const {
    return model.has("dtype") && model.has("torch_dtype") && !model.has("transformers_version") &&
           config.has("model_max_length") && !config.has(export_key);
  }

  SettingsFile config, model, special_tokens_map, added_tokens;
};

}  // namespace retape::detail::tokenizing
