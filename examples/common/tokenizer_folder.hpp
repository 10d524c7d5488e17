// A tokenizer, and the files that an export needs of it.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <retape/data/tokenizer.hpp>

#include <retape/cli/flags.hpp>
#include "model_folder.hpp"

namespace trainer {

struct TextOptions {
  std::string tokenizer{};
  std::optional<Index> max_length{};
};

inline void add_text_flags(CLI::App& app, TextOptions& options, const std::string& usual_length) {
  app.add_option("--tokenizer", options.tokenizer, "A folder with tokenizer.json. Default: --model")
      ->group("Model and data")
      ->type_name("DIR");
  app.add_option("--max-length", options.max_length,
                 "In tokens; the rest is cut off. Default: " + usual_length)
      ->check(whole_number(1));
}

/// transformers writes 1e30 for no limit.
inline Index stated_length(const nlohmann::json& length, Index limit) {
  const bool stated = length.is_number() && length > 0;
  return stated && length.get<double>() < static_cast<double>(limit) ? length.get<Index>() : limit;
}

class TokenizerFolder {
 public:
  /// It reads all files now, since the export may replace them.
  TokenizerFolder(const TextOptions& own, const Options& options)
      : folder(folder_of(own, options)), source(folder), tokenizer(source) {
    for (const char* name : {"tokenizer.json", "vocab.txt", "vocab.json", "merges.txt"}) {
      if (const auto bytes = read_if_there(folder / name)) files[name] = *bytes;
    }
  }

  /// A tokenizer's class can add special tokens that the model lacks. As in transformers, they
  /// do no harm until a text has one.
  void require_fit(Index model_size) {
    vocab_size = std::min(model_size, tokenizer.vocab_size());
    for (Index id = vocab_size; id < tokenizer.vocab_size(); ++id) {
      if (tokenizer.is_special(id)) continue;
      if (source.new_tokens.contains(static_cast<int>(id))) require_known(id);
      rt::detail::fail(folder.string(), "its tokenizer has ", tokenizer.vocab_size(),
                       " tokens, but the model only ", model_size);
    }
    known(tokenizer.encode(""));
  }

  /// Refuses a token that the model has no embedding for.
  void require_known(Index id) const {
    if (id < vocab_size) return;
    const auto named = source.new_tokens.find(static_cast<int>(id));
    rt::detail::fail(named == source.new_tokens.end() ? source.path.string() : named->second,
                     "the token ", tokenizer.id_to_token(id).value_or(""), " has the id ", id,
                     ", but the model's vocab_size is ", vocab_size);
  }

  rt::data::Encoding known(rt::data::Encoding text) const {
    for (const Index id : text.ids) require_known(id);
    return text;
  }

  /// The folder's model_max_length, up to `limit`.
  Index usual_length(Index limit) const {
    const bool is_named = source.settings.has("model_max_length");
    return stated_length(source.settings[is_named ? "model_max_length" : "max_len"].json(), limit);
  }

  /// Padding on the left, or padding that is not masked, makes a text's result depend on the rest
  /// of its batch. retape never pads so, and therefore refuses weights that are meant for it.
  void pad_on_the_right(const Options& options, bool needs_mask) {
    pads_right_ = true;
    if (!model_has_weights(options) || source.is_earlier_export) return;
    if (const auto side = source.side("padding"); source.is_left(side)) {
      side.refuse(
          "this model is padded on the right in retape; to do the same, set padding_side "
          "to \"right\" in tokenizer_config.json");
    }
    if (needs_mask && !source.gives("attention_mask")) {
      source.settings["model_input_names"].refuse(
          "retape always masks the padding; to do the same, add \"attention_mask\"");
    }
  }

  /// Replaces a section of tokenizer.json, here and in the export.
  void set_section(const std::string& name, const nlohmann::json& section) {
    source.set_section(name, section);
    tokenizer = rt::data::Tokenizer(source);
  }

  /// Completes the `files`. `inputs` names what the model takes in transformers.
  void export_for(const std::vector<std::string>& inputs, Index pad_id, Index max_length) {
    nlohmann::json settings = source.exported_settings();
    for (const auto& [key, id] : {std::pair{"pad_token", std::optional(pad_id)},
                                  {"mask_token", tokenizer.mask_id()},
                                  {"unk_token", tokenizer.unk_id()}}) {
      // A role would make an ordinary token special, and so change the ids of texts that have it.
      if (id && tokenizer.is_special(*id) && !source.roles.contains(key)) {
        settings[key] = *tokenizer.id_to_token(*id);
      }
    }
    if (pads_right_) settings["padding_side"] = "right";
    settings["model_input_names"] = inputs;
    settings["model_max_length"] = max_length;
    files["tokenizer_config.json"] = settings.dump(2) + '\n';
    if (source.is_changed) files["tokenizer.json"] = source.file.dump() + '\n';
  }

  std::filesystem::path folder;
  rt::detail::tokenizing::FolderTokenizer source;
  rt::data::Tokenizer tokenizer;
  Index vocab_size = 0;  ///< the tokens that both the tokenizer and the model have
  Files files;

 private:
  static std::filesystem::path folder_of(const TextOptions& own, const Options& options) {
    rt::require(model_is_folder(options) || !own.tokenizer.empty(), "--tokenizer", "the preset ",
                options.model, " has no tokenizer; name a folder with a tokenizer.json");
    std::filesystem::path path = own.tokenizer.empty() ? options.model : own.tokenizer;
    if (path.filename() == "tokenizer.json") return std::filesystem::absolute(path).parent_path();
    rt::require(std::filesystem::is_directory(path), "--tokenizer", path.string(),
                " is not a folder");
    return path;
  }

  bool pads_right_ = false;
};

/// --max-length, or else `usual`, if the model has that many positions.
inline Index chosen_length(const TextOptions& own, Index usual, Index limit) {
  const Index length = own.max_length.value_or(std::min(usual, limit));
  rt::require(length <= limit, "--max-length", "it is ", length,
              ", but the model has positions for ", limit, " tokens");
  return length;
}

}  // namespace trainer
