// A loaded tokenizer.json, which takes a text through its sections in order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/tokenizer/added_tokens.hpp"
#include "retape/data/tokenizer/bpe.hpp"
#include "retape/data/tokenizer/decoder.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/folder.hpp"
#include "retape/data/tokenizer/normalizer.hpp"
#include "retape/data/tokenizer/post_processor.hpp"
#include "retape/data/tokenizer/pre_tokenizer.hpp"
#include "retape/data/tokenizer/replace.hpp"
#include "retape/data/tokenizer/unigram.hpp"
#include "retape/data/tokenizer/utf8.hpp"
#include "retape/data/tokenizer/vocabulary.hpp"
#include "retape/data/tokenizer/word_piece.hpp"

namespace retape::detail::tokenizing {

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
  std::optional<Index> pad_id, mask_id, unk_id, bos_id, eos_id;
  bool truncates_left, gives_type_ids;

  Pipeline(const Field& root, const FolderTokenizer& folder)
      : vocabulary(supported_model(root)["vocab"], model_type(root["model"]) == "Unigram"),
        model(read_model(root["model"], folder)),
        normalize(root["normalizer"]),
        cut_into_words(root["pre_tokenizer"], !normalize.empty()),
        added(root["added_tokens"], vocabulary, normalize, folder.splits_special_tokens),
        post_processor(root["post_processor"], vocab_size()),
        decoder(root["decoder"], {.ends_words = folder.chosen->family == Family::clip,
                                  .cleans_up_spaces = folder.cleans_up_spaces}),
        pad_id(role(folder, "pad_token", {"[PAD]", "<pad>"})),
        mask_id(role(folder, "mask_token", {"[MASK]", "<mask>"})),
        unk_id(role(folder, "unk_token", {unknown_token(root["model"]), "[UNK]", "<unk>"})),
        bos_id(role(folder, "bos_token", {})),
        eos_id(role(folder, "eos_token", {})),
        truncates_left(folder.truncates_left),
        gives_type_ids(folder.gives("token_type_ids")) {}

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

  /// Returns a text's ids, without the template's special tokens. `name` is what errors call the
  /// text.
  std::vector<Index> tokenize(std::string_view text, std::string_view name) const {
    require(text.size() <= max_text_bytes, "Tokenizer", name, " has ", text.size(),
            " bytes, over the limit of ", max_text_bytes);
    const std::size_t valid = valid_bytes(text);
    require(valid == text.size(), "Tokenizer", name, " is not valid UTF-8 at byte ", valid);

    std::vector<Index> ids;
    const WordSink on_word = [&](std::string_view word) { model(word, ids); };
    std::size_t normalized_bytes = 0;
    added.in_raw_text.extract(text, ids, [&](std::string_view raw) {
      const std::string normalized = normalize(raw);
      normalized_bytes += normalized.size();
      check_growth("normalizing", text.size(), normalized_bytes);
      added.in_normalized_text.extract(normalized, ids, [&](std::string_view part) {
        const bool opens_text = raw.data() == text.data() && part.data() == normalized.data();
        cut_into_words(part, opens_text, on_word);
      });
    });
    return ids;
  }

 private:
  Model read_model(const Field& section, const FolderTokenizer& folder) const {
    const std::string type = model_type(section);
    if (type == "BPE") return Bpe(section, vocabulary);
    if (type == "WordPiece") return WordPiece(section, vocabulary);
    return Unigram(section, vocabulary, folder.chosen->family == Family::plain);
  }

  /// Unigram names its unknown token by the id, and the other models by the text.
  std::string unknown_token(const Field& section) const {
    const Field id = section["unk_id"];
    return id.absent() ? section["unk_token"].text_or("<unk>") : *vocabulary.token(id.id());
  }

  /// The token of a role, or else one of its usual names.
  std::optional<Index> role(const FolderTokenizer& folder, const std::string& key,
                            std::initializer_list<std::string> usual) const {
    if (folder.roles.contains(key)) return folder.roles.at(key).id;
    for (const std::string& name : usual) {
      if (const std::optional<Index> id = find(name)) return id;
    }
    return std::nullopt;
  }
};

}  // namespace retape::detail::tokenizing
