// A whole tokenizer.json, and the way of a text through its sections.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/json.hpp"
#include "retape/data/tokenizer/added_tokens.hpp"
#include "retape/data/tokenizer/bpe.hpp"
#include "retape/data/tokenizer/decoder.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/normalizer.hpp"
#include "retape/data/tokenizer/post_processor.hpp"
#include "retape/data/tokenizer/pre_tokenizer.hpp"
#include "retape/data/tokenizer/utf8.hpp"
#include "retape/data/tokenizer/vocabulary.hpp"
#include "retape/data/tokenizer/word_piece.hpp"

namespace retape::detail::tokenizing {

inline bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

inline std::filesystem::path find_tokenizer_file(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  const std::filesystem::path folder = is_folder ? path : path.parent_path();
  std::filesystem::path file = is_folder ? path / "tokenizer.json" : path;
  for (const char* old : {"vocab.txt", "vocab.json"}) {
    if (!is_present(folder / old) || (is_present(file) && file.filename() != old)) continue;
    require(!is_present(folder / "tokenizer.json"), "Tokenizer", file.string(),
            ": name the folder, or the tokenizer.json in it");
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
  if (type != "WordPiece" && type != "BPE") model.refuse_type(type, "WordPiece and BPE");
  return model;
}

struct Pipeline {
  /// Appends the ids of a word.
  using Model = std::function<void(std::string_view, std::vector<Index>&)>;

  Vocabulary vocabulary;
  Model model;
  Normalizer normalize;
  PreTokenizer cut_into_words;
  AddedTokens added;
  PostProcessor post_processor;
  Decoder decoder;
  std::optional<Index> pad_id, mask_id, unk_id;

  Pipeline(const Field& root, const std::filesystem::path& folder)
      : vocabulary(supported_model(root)["vocab"]),
        model(model_type(root["model"]) == "BPE" ? Model(Bpe(root["model"], vocabulary))
                                                 : Model(WordPiece(root["model"], vocabulary))),
        normalize(root["normalizer"]),
        cut_into_words(root["pre_tokenizer"]),
        added(root["added_tokens"], vocabulary, normalize),
        post_processor(root["post_processor"], vocab_size()),
        decoder(root["decoder"]) {
    read_roles(folder / "tokenizer_config.json");
    read_roles(folder / "special_tokens_map.json");
    if (!root["padding"].absent()) read_role(pad_id, root["padding"]["pad_token"]);
    if (!unk_id) unk_id = find(root["model"]["unk_token"].text_or("<unk>"));
    for (const char* name : {"[PAD]", "<pad>"}) pad_id = pad_id ? pad_id : find(name);
    for (const char* name : {"[MASK]", "<mask>"}) mask_id = mask_id ? mask_id : find(name);
    for (const char* name : {"[UNK]", "<unk>"}) unk_id = unk_id ? unk_id : find(name);
  }

  Id vocab_size() const { return std::max(vocabulary.end(), added.vocabulary.end()); }

  std::optional<Index> find(std::string_view token) const {
    const Id id = std::max(vocabulary.find(token), added.vocabulary.find(token));
    return id == no_id ? std::nullopt : std::optional<Index>(id);
  }

  const std::string* token(Index id) const {
    const std::string* token = vocabulary.token(id);
    return token != nullptr ? token : added.vocabulary.token(id);
  }

  /// What decoding writes for an id.
  const std::string* spelling(Index id) const {
    const auto form = added.normalized_forms.find(id);
    return form == added.normalized_forms.end() ? token(id) : &form->second;
  }

  /// Without the template's special tokens. `name` is what errors call the text.
  std::vector<Index> tokenize(std::string_view text, std::string_view name) const {
    require(text.size() <= max_text_bytes, "Tokenizer", name, " has ", text.size(),
            " bytes, over the limit of ", max_text_bytes);
    const std::size_t valid = skip_while(text, 0, [](UChar32 c) { return c >= 0; });
    require(valid == text.size(), "Tokenizer", name, " is not valid UTF-8 at byte ", valid);

    std::vector<Index> ids;
    const WordSink on_word = [&](std::string_view word) { model(word, ids); };
    const WordSink on_normalized = [&](std::string_view part) { cut_into_words(part, on_word); };
    std::size_t normalized_bytes = 0;
    added.in_raw_text.extract(text, ids, [&](std::string_view part) {
      const std::string normalized = normalize(part);
      normalized_bytes += normalized.size();
      check_normalized_size(text.size(), normalized_bytes);
      added.in_normalized_text.extract(normalized, ids, on_normalized);
    });
    return ids;
  }

 private:
  void read_roles(const std::filesystem::path& file) {
    if (!is_present(file)) return;
    const nlohmann::json json = read_json(file, "Tokenizer");
    const Field root(json, file.string());
    read_role(pad_id, root["pad_token"]);
    read_role(mask_id, root["mask_token"]);
    read_role(unk_id, root["unk_token"]);
  }

  void read_role(std::optional<Index>& id, const Field& field) const {
    if (id || field.absent()) return;
    const std::string name = field.json().is_object() ? field["content"].text() : field.text();
    id = find(name);
    if (!id && !name.empty()) field.refuse(in_quotes(name) + " is not in the vocabulary");
  }
};

}  // namespace retape::detail::tokenizing
