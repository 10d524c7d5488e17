#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "retape/data/tokenizer/folder.hpp"
#include "retape/data/tokenizer/scores.hpp"
#include "retape/data/tokenizer_files.hpp"

namespace retape::data {

RETAPE_INLINE TokenizerFiles::TokenizerFiles(const std::filesystem::path& path)
    : folder_(std::make_shared<const detail::tokenizing::FolderTokenizer>(path)),
      tokenizer_(*folder_) {
  const std::filesystem::path& file = folder_->path;
  // A vocab.txt always counts as changed, so its export gets a tokenizer.json too.
  originals_[folder_->is_vocab_txt() ? "vocab.txt" : "tokenizer.json"] =
      detail::read_bounded(file, "Tokenizer");
  if (file.filename() != "tokenizer.json") return;
  for (const char* name : {"vocab.txt", "vocab.json", "merges.txt"}) {
    const std::filesystem::path other = file.parent_path() / name;
    if (detail::tokenizing::is_present(other))
      originals_[name] = detail::read_bounded(other, "Tokenizer");
  }
}

RETAPE_INLINE Index TokenizerFiles::max_length(Index limit) const {
  const detail::tokenizing::Settings& settings = folder_->settings;
  const detail::tokenizing::Field field =
      settings[settings.has("model_max_length") ? "model_max_length" : "max_len"];
  const nlohmann::json& length = field.json();
  // transformers writes 1e30 for no limit.
  const bool is_below =
      length.is_number() && length > 0 && length.get<double>() < static_cast<double>(limit);
  return is_below ? length.get<Index>() : limit;
}

RETAPE_INLINE bool TokenizerFiles::gives(const std::string& input) const {
  return folder_->gives(input);
}

RETAPE_INLINE bool TokenizerFiles::is_new_token(Index id) const {
  return std::in_range<detail::tokenizing::Id>(id) &&
         folder_->new_tokens.contains(static_cast<detail::tokenizing::Id>(id));
}

RETAPE_INLINE std::string TokenizerFiles::source_of(Index id) const {
  return is_new_token(id) ? folder_->new_tokens.at(static_cast<detail::tokenizing::Id>(id))
                          : folder_->path.string();
}

RETAPE_INLINE void TokenizerFiles::require_right_padding(bool masked) const {
  if (folder_->is_earlier_export) return;
  if (folder_->pads_left()) {
    folder_->side("padding").refuse(
        "this model is padded on the right in retape; to do the same, set padding_side "
        "to \"right\" in tokenizer_config.json");
  }
  if (masked && !gives("attention_mask")) {
    folder_->settings["model_input_names"].refuse(
        "retape always masks the padding; to do the same, add \"attention_mask\"");
  }
}

RETAPE_INLINE std::vector<nlohmann::json> TokenizerFiles::normalizers() const {
  std::vector<nlohmann::json> steps;
  for (const auto& step : folder_->root()["normalizer"].steps("normalizers"))
    steps.push_back(step.json());
  return steps;
}

RETAPE_INLINE void TokenizerFiles::set_section(const std::string& name,
                                               const nlohmann::json& section) {
  auto changed = std::make_shared<detail::tokenizing::FolderTokenizer>(*folder_);
  changed->set_section(name, section);
  tokenizer_ = Tokenizer(*changed);
  folder_ = std::move(changed);
}

RETAPE_INLINE void TokenizerFiles::start_texts_with(Index id) {
  const std::optional<std::string> token = tokenizer_.id_to_token(id);
  require(token.has_value(), "Tokenizer", folder_->path.string(), ": no token has the id ", id);
  const std::vector<Index> word{id + 1};
  if (tokenizer_.add_special_tokens(word).ids == std::vector{id, id + 1}) return;
  set_section("post_processor", detail::tokenizing::text_template(
                                    {*token, static_cast<detail::tokenizing::Id>(id)}, nullptr));
}

RETAPE_INLINE std::map<std::string, std::string> TokenizerFiles::exported(
    const TokenizerExportOptions& options) const {
  nlohmann::json settings = folder_->exported_settings();
  for (const auto& [key, id] :
       {std::pair{"pad_token", options.pad_id ? options.pad_id : tokenizer_.pad_id()},
        {"mask_token", tokenizer_.mask_id()},
        {"unk_token", tokenizer_.unk_id()}}) {
    // A role would make an ordinary token special, and so change the ids of texts that have it.
    if (id && tokenizer_.is_special(*id) && !folder_->roles.contains(key)) {
      settings[key] = *tokenizer_.id_to_token(*id);
    }
  }
  if (options.pad_on_the_right) settings["padding_side"] = "right";
  settings["model_input_names"] = options.model_input_names;
  if (options.model_max_length) settings["model_max_length"] = *options.model_max_length;
  std::map<std::string, std::string> files = originals_;
  files["tokenizer_config.json"] = settings.dump(2) + '\n';
  if (folder_->is_changed)
    files["tokenizer.json"] = detail::tokenizing::dump_tokenizer(folder_->file) + '\n';
  return files;
}

RETAPE_INLINE bool is_earlier_export(const std::filesystem::path& folder) {
  return detail::tokenizing::Settings(folder).is_earlier_export();
}

}  // namespace retape::data
