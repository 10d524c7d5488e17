// A tokenizer, and the files that an export needs of it.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <retape/data/tokenizer_files.hpp>

#include "model_folder.hpp"
#include "program.hpp"

namespace trainer {

struct TextOptions {
  std::string tokenizer{};
  std::optional<Index> max_length{};
};

inline void add_text_flags(CLI::App& app, TextOptions& options, const std::string& usual_length) {
  app.add_option("--tokenizer", options.tokenizer,
                 "A folder with tokenizer.json or vocab.txt. Default: --model")
      ->group(rt::cli::groups::files)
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
      : folder(folder_of(own, options)), source(folder) {}

  const rt::data::Tokenizer& tokenizer() const { return source.tokenizer(); }

  /// A tokenizer's class can add special tokens that the model lacks. As in transformers, they
  /// do no harm until a text has one.
  void require_fit(Index model_size) {
    vocab_size = std::min(model_size, tokenizer().vocab_size());
    for (Index id = vocab_size; id < tokenizer().vocab_size(); ++id) {
      if (tokenizer().is_special(id)) continue;
      if (source.is_new_token(id)) require_known(id);
      fail(folder.string(), "its tokenizer has ", tokenizer().vocab_size(),
           " tokens, but the model only ", model_size);
    }
    known(tokenizer().encode(""));
  }

  /// Refuses a token that the model has no embedding for.
  void require_known(Index id) const {
    if (id < vocab_size) return;
    fail(source.source_of(id), "the token ", tokenizer().id_to_token(id).value_or(""),
         " has the id ", id, ", but the model's vocab_size is ", vocab_size);
  }

  rt::data::Encoding known(rt::data::Encoding text) const {
    for (const Index id : text.ids) require_known(id);
    return text;
  }

  /// Padding on the left, or padding that is not masked, makes a text's result depend on the rest
  /// of its batch. retape never pads so, and therefore refuses weights that are meant for it.
  void pad_on_the_right(const Options& options, bool needs_mask) {
    pads_right_ = true;
    if (model_has_weights(options)) source.require_right_padding(needs_mask);
  }

  /// Sets the `files`. `inputs` names what the model takes in transformers.
  void export_for(const std::vector<std::string>& inputs, Index pad_id, Index max_length) {
    files = source.exported({inputs, pad_id, max_length, pads_right_});
  }

  std::filesystem::path folder;
  rt::data::TokenizerFiles source;
  Index vocab_size = 0;  ///< the tokens that both the tokenizer and the model have
  Files files;

 private:
  static std::filesystem::path folder_of(const TextOptions& own, const Options& options) {
    rt::require(model_is_folder(options) || !own.tokenizer.empty(), "--tokenizer", "the preset ",
                options.model,
                " has no tokenizer; name a folder with a tokenizer.json or a vocab.txt");
    std::filesystem::path path = own.tokenizer.empty() ? options.model : own.tokenizer;
    const bool is_only_vocab = path.filename() == "vocab.txt" &&
                               !std::filesystem::exists(path.parent_path() / "tokenizer.json");
    if (path.filename() == "tokenizer.json" || is_only_vocab) {
      return std::filesystem::absolute(path).parent_path();
    }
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
