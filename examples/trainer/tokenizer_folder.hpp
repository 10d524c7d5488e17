// A tokenizer, and the files that an export needs of it.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <retape/data/tokenizer.hpp>

#include "flags.hpp"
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

class TokenizerFolder {
 public:
  /// It reads all files now, since the export may replace them.
  TokenizerFolder(const TextOptions& own, const Options& options)
      : folder(folder_of(own, options)),
        tokenizer(folder),
        settings(json_if_there(folder / settings_file)) {
    for (const std::string_view name : tokenizer_files) {
      if (const auto bytes = read_if_there(folder / name)) files[std::string(name)] = *bytes;
    }
    // Without a class, transformers builds the model type's usual tokenizer, which may be another.
    needs_class_ = !settings.contains("tokenizer_class") &&
                   (!files.contains(settings_file) || !own.tokenizer.empty());
  }

  void require_fit(Index vocab_size) const {
    rt::require(tokenizer.vocab_size() <= vocab_size, folder.string(), "its tokenizer has ",
                tokenizer.vocab_size(), " tokens, but the model only ", vocab_size);
  }

  /// Puts the settings among the `files`. `inputs` names what the model takes in transformers.
  void export_for(const std::vector<std::string>& inputs, Index pad_id, Index max_length) {
    if (needs_class_) {
      settings["tokenizer_class"] = "PreTrainedTokenizerFast";  // takes tokenizer.json as it is
      settings["model_input_names"] = inputs;
      for (const auto& [key, id] : {std::pair{"pad_token", std::optional(pad_id)},
                                    {"mask_token", tokenizer.mask_id()},
                                    {"unk_token", tokenizer.unk_id()}}) {
        if (const auto token = tokenizer.id_to_token(id.value_or(-1)))
          settings.emplace(key, *token);
      }
    }
    settings["model_max_length"] = max_length;
    files[settings_file] = settings.dump(2) + '\n';
  }

  std::filesystem::path folder;
  rt::data::Tokenizer tokenizer;
  nlohmann::json settings;
  Files files;

 private:
  static constexpr const char* settings_file = "tokenizer_config.json";

  static std::filesystem::path folder_of(const TextOptions& own, const Options& options) {
    rt::require(model_is_folder(options) || !own.tokenizer.empty(), "--tokenizer", "the preset ",
                options.model, " has no tokenizer; name a folder with a tokenizer.json");
    std::filesystem::path path = own.tokenizer.empty() ? options.model : own.tokenizer;
    if (path.filename() == "tokenizer.json") return std::filesystem::absolute(path).parent_path();
    rt::require(std::filesystem::is_directory(path), "--tokenizer", path.string(),
                " is not a folder");
    return path;
  }

  bool needs_class_ = false;
};

/// transformers writes 1e30 for no limit.
inline Index stated_length(const nlohmann::json& file, const char* key, Index limit) {
  const bool stated = file.contains(key) && file[key].is_number() && file[key] > 0;
  return stated && file[key].get<double>() < static_cast<double>(limit) ? file[key].get<Index>()
                                                                        : limit;
}

/// --max-length, or else `usual`, if the model has that many positions.
inline Index chosen_length(const TextOptions& own, Index usual, Index limit) {
  const Index length = own.max_length.value_or(std::min(usual, limit));
  rt::require(length <= limit, "--max-length", "it is ", length,
              ", but the model has positions for ", limit, " tokens");
  return length;
}

}  // namespace trainer
