// A tokenizer together with its folder's settings, for programs that change or export it. Needs ICU
// and nlohmann-json (the CMake target retape::text).
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "retape/data/tokenizer.hpp"

namespace retape::data {

/// What a model needs from its exported tokenizer in transformers.
struct TokenizerExportOptions {
  std::vector<std::string> model_input_names{"input_ids", "attention_mask"};
  std::optional<Index> pad_id{};            ///< by default, the tokenizer's own
  std::optional<Index> model_max_length{};  ///< by default, the folder's own
  bool pad_on_the_right = false;            ///< if not, the folder's padding_side stays
};

/// Reads all of a folder's tokenizer files at once, so an export may then replace them.
class TokenizerFiles {
 public:
  /// `path` is a folder with a tokenizer.json or BERT's vocab.txt, or that file.
  explicit TokenizerFiles(const std::filesystem::path& path);

  const Tokenizer& tokenizer() const { return tokenizer_; }

  /// The folder's model_max_length, or else its max_len, up to `limit`.
  Index max_length(Index limit) const;

  /// Whether transformers passes this input, such as "token_type_ids", to the model.
  bool gives(const std::string& input) const;

  /// Whether only the settings name this token, so that tokenizer.json has no id for it.
  bool is_new_token(Index id) const;

  /// The file, and for a new token the key, that defines a token. It is meant for error messages.
  std::string source_of(Index id) const;

  /// Throws if the settings ask for padding on the left or, with `masked`, for no attention mask.
  /// Either makes a text's result depend on the rest of its batch.
  void require_right_padding(bool masked) const;

  /// The steps of the "normalizer" section, with nested sequences flattened.
  std::vector<nlohmann::json> normalizers() const;

  /// Replaces a section of tokenizer.json, in `tokenizer()` and in the export. It throws if
  /// transformers would undo the change, as it does for the model type qwen2.
  void set_section(const std::string& name, const nlohmann::json& section);

  /// Makes the tokenizer put this token before a text, and no token after it.
  void start_texts_with(Index id);

  /// The contents, by file name, of a folder that gives transformers this tokenizer.
  std::map<std::string, std::string> exported(const TokenizerExportOptions& options = {}) const;

 private:
  std::shared_ptr<const detail::tokenizing::FolderTokenizer> folder_;
  Tokenizer tokenizer_;
  std::map<std::string, std::string> originals_;  ///< the files that an export copies unchanged
};

/// Whether retape exported this folder when it still read tokenizer.json alone. Such a model was
/// trained without the other settings in its folder.
bool is_earlier_export(const std::filesystem::path& folder);

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/tokenizer_files.ipp"
#endif
