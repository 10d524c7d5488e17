// Resolves a folder as transformers' AutoTokenizer does, into one tokenizer.json and a few options.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/data/json.hpp"
#include "retape/data/tokenizer/class_sections.hpp"
#include "retape/data/tokenizer/classes.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/folder_tokens.hpp"
#include "retape/data/tokenizer/section_comparison.hpp"
#include "retape/data/tokenizer/settings.hpp"
#include "retape/data/tokenizer/vocab_txt.hpp"

namespace retape::detail::tokenizing {

/// Returns the file that holds the vocabulary. As in transformers, tokenizer.json comes first.
inline std::filesystem::path find_tokenizer_file(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  const std::filesystem::path folder = is_folder ? path : path.parent_path();
  std::filesystem::path file = is_folder ? path / "tokenizer.json" : path;
  for (const char* old : {"vocab.txt", "vocab.json"}) {
    if (!is_present(folder / old) || (is_present(file) && file.filename() != old)) continue;
    require(!is_present(folder / "tokenizer.json"), "Tokenizer", file.string(),
            ": name the folder, or the tokenizer.json in it");
    if (std::string_view(old) == "vocab.txt") return folder / old;
    fail("Tokenizer", (folder / old).string(),
         ": this format is not read, and there is no tokenizer.json. To make one, run this in that "
         "folder, with the model's config.json there: python -c \"import transformers as t; "
         "t.AutoTokenizer.from_pretrained('.').save_pretrained('.')\"");
  }
  return file;
}

/// Early files, such as BERT's and GPT-2's, do not name the model's type.
inline std::string model_type(const Field& model) {
  if (!model["type"].absent()) return model["type"].text();
  if (!model["merges"].absent()) return "BPE";
  if (model["vocab"].json().is_array()) return "Unigram";
  return model["max_input_chars_per_word"].absent() ? "WordLevel" : "WordPiece";
}

inline Field supported_model(const Field& root) {
  Field model = root["model"];
  const std::string type = model_type(model);
  if (type != "WordPiece" && type != "BPE" && type != "Unigram") {
    model.refuse_type(type, "WordPiece, BPE and Unigram");
  }
  return model;
}

class FolderTokenizer {
 public:
  /// transformers reads no file of another name than tokenizer.json, so such a file stands alone,
  /// unless it is a vocab.txt.
  explicit FolderTokenizer(const std::filesystem::path& folder_or_file)
      : path(find_tokenizer_file(folder_or_file)),
        file(is_vocab_txt() ? read_vocab_txt(path) : read_json(path, "Tokenizer")) {
    supported_model(root());
    if (path.filename() == "tokenizer.json" || is_vocab_txt())
      settings = Settings(path.parent_path());
    is_earlier_export = !is_vocab_txt() && settings.is_earlier_export();
    try {
      resolve();
    } catch (const Error&) {
      if (!is_earlier_export) throw;
      read_as_trained();
    }
  }

  Field root() const { return {file, path.string()}; }
  bool is_vocab_txt() const { return path.filename() == "vocab.txt"; }
  bool gives(const std::string& input) const { return std::ranges::count(inputs, input) > 0; }

  /// Replaces a section. A class that would build it anew gives way to the plain one.
  void set_section(const std::string& name, const nlohmann::json& section) {
    if (file[name] == section) return;
    if (chosen != &plain_class && (name != "post_processor" || !chosen->keeps_post_processor())) {
      if (is_class_imposed(settings)) {
        refuse_class(settings, "transformers would undo a change to the " + name);
      }
      if (pads_left()) settings.config.json["padding_side"] = "left";
      chosen = &plain_class;
    }
    update(file[name], section);
  }

  /// A tokenizer_config.json that gives this tokenizer beside `file`, whatever the model is. It
  /// needs neither special_tokens_map.json nor added_tokens.json.
  nlohmann::json exported_settings() const {
    nlohmann::json keys = settings.config.json;
    keys.update(settings.special_tokens_map.json);
    for (const char* key : {"added_tokens_decoder", "additional_special_tokens",
                            "extra_special_tokens", "model_specific_special_tokens"}) {
      keys.erase(key);
    }
    for (const auto& [key, role] : roles) {
      (key.ends_with("_token") ? keys[key] : keys["extra_special_tokens"][key]) = role.content;
    }
    if (!extra_tokens_.empty()) keys["additional_special_tokens"] = extra_tokens_;
    if (!roles.contains("pad_token"))
      keys["pad_token"] = nullptr;  // or tokenizer.json's would count
    keys["tokenizer_class"] = chosen->name();
    keys["model_input_names"] = inputs;
    keys["truncation_side"] = truncates_left ? "left" : "right";
    keys[Settings::export_key] = "retape";
    return keys;
  }

  /// `key` is "padding" or "truncation". The settings override that section of tokenizer.json.
  Field side(const std::string& key) const {
    const bool in_file = !settings.has(key + "_side") && !root()[key].absent();
    return in_file ? root()[key]["direction"] : settings[key + "_side"];
  }

  bool pads_left() const {
    const Field stated = side("padding");
    return stated.absent() ? chosen->family == Family::llama : is_left(stated);
  }

  static bool is_left(const Field& side) {
    const std::string name = side.text_or("right");
    if (name == "right" || name == "Right") return false;
    if (name != "left" && name != "Left") side.refuse_type(name, "left and right");
    return true;
  }

  std::filesystem::path path;
  nlohmann::json file;      ///< tokenizer.json, with the sections that transformers would use
  bool is_changed = false;  ///< whether `file` differs from what is at `path`
  Settings settings;
  bool is_earlier_export = false;
  const TokenizerClass* chosen = &plain_class;
  Roles roles;
  std::map<Id, std::string> new_tokens;  ///< where each token is named that the vocabulary lacks
  std::vector<std::string> inputs;       ///< model_input_names
  bool truncates_left = false;
  bool splits_special_tokens = false;
  bool cleans_up_spaces = false;

 private:
  void resolve() {
    settings.refuse_unsupported();
    chosen = is_vocab_txt() ? &class_for_vocab_txt(settings) : &choose_class(settings, file);
    const FolderTokens tokens(root(), settings, chosen->family);
    // An earlier export could name any token as its padding, and its model knows no new tokens.
    const bool adds_tokens =
        !tokens.new_tokens.empty() || (chosen == &plain_class && tokens.is_changed);
    if (is_earlier_export && adds_tokens) return read_as_trained();
    roles = tokens.roles;
    new_tokens = tokens.new_tokens;
    extra_tokens_ = tokens.extra_tokens();
    if (chosen->family != Family::plain) rebuild(tokens);
    if (tokens.is_changed) update(file["added_tokens"], tokens.section());

    read_inputs();
    truncates_left = is_left(side("truncation"));
    splits_special_tokens = settings["split_special_tokens"].flag_or(false);
    const char* even_for_bpe =
        "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output";
    cleans_up_spaces = is_set(settings["clean_up_tokenization_spaces"]) &&
                       (model_type(root()["model"]) != "BPE" || is_set(settings[even_for_bpe]));
  }

  void rebuild(const FolderTokens& tokens) {
    const nlohmann::json sections = ClassSections(root(), settings, roles).of(chosen->family);
    const std::string needed = sections["model"]["type"];
    if (const std::string type = model_type(root()["model"]); type != needed) {
      refuse_class(settings, chosen->name() + " needs a " + needed + " vocabulary, but that of " +
                                 "tokenizer.json is " + type);
    }
    if (needed == "WordPiece" && root()["model"]["vocab"][roles["unk_token"].content].absent()) {
      settings["unk_token"].refuse(in_quotes(roles["unk_token"].content) +
                                   " is not in the vocabulary");
    }
    if (!knows_model_type(settings)) require_agreement(sections, tokens);
    for (const auto& [name, section] : sections.items()) {
      if (name != "model") update(file[name], section);
    }
    for (const auto& [name, option] : sections["model"].items()) {
      update(file["model"][name], option);
    }
  }

  /// For some model types, transformers passes over the class and takes the file.
  void require_agreement(const nlohmann::json& sections, const FolderTokens& tokens) const {
    std::string part = first_difference(root(), sections);
    if (part.empty() &&
        FolderTokens(root(), settings, Family::plain).section() != tokens.section()) {
      part = "added_tokens";
    }
    if (part.empty()) return;
    refuse_class(
        settings,
        join(chosen->name(), " disagrees with tokenizer.json about ", part,
             ", and retape does not know which one transformers follows for the model_type ",
             in_quotes(settings.model["model_type"].text())));
  }

  void read_inputs() {
    // A tokenizer.json without any settings means what it means to the tokenizers package.
    const bool is_alone = !settings.config.present && !is_set(class_key(settings));
    inputs = {"input_ids", "attention_mask"};
    if (chosen->gives_type_ids || is_alone) inputs.insert(inputs.begin() + 1, "token_type_ids");
    const Field names = settings["model_input_names"];
    if (names.absent()) return;
    inputs.clear();
    for (std::size_t i = 0; i < names.size(); ++i) inputs.push_back(names.at(i).text());
  }

  /// An earlier export was trained on its tokenizer.json, so no setting may keep it from opening.
  void read_as_trained() {
    file = read_json(path, "Tokenizer");
    is_changed = false;
    const Settings all = std::exchange(settings, {});
    settings.config.path = all.config.path;
    settings.config.json["model_max_length"] = all.config.json["model_max_length"];
    const Field added = root()["added_tokens"];
    for (const char* key : {"pad_token", "mask_token", "unk_token"}) {
      settings.config.json[key] = nullptr;
      for (std::size_t i = 0; !added.absent() && i < added.size(); ++i) {
        const nlohmann::json& content = added.at(i)["content"].json();
        if (all.config[key].json() == content) settings.config.json[key] = content;
      }
    }
    settings.config.json["padding_side"] = settings.config.json["truncation_side"] = "right";
    resolve();
  }

  /// The round trip through text makes ids unsigned, as they are in a parsed file.
  void update(nlohmann::json& place, const nlohmann::json& value) {
    if (place == value) return;
    place = nlohmann::json::parse(value.dump());
    is_changed = true;
  }

  std::vector<std::string> extra_tokens_;
};

}  // namespace retape::detail::tokenizing
