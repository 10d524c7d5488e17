// WordPiece, which repeatedly takes the longest token that starts the rest of a word.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/shape.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/utf8.hpp"
#include "retape/data/tokenizer/vocabulary.hpp"

namespace retape::detail::tokenizing {

class WordPiece {
 public:
  WordPiece(const Field& model, const Vocabulary& vocabulary)
      : vocabulary_(&vocabulary),
        prefix_(model["continuing_subword_prefix"].text_or("##")),
        unknown_(vocabulary.get(model["unk_token"].text(), model["unk_token"])),
        max_chars_(model["max_input_chars_per_word"].count()) {
    model.allow_options(
        {"vocab", "unk_token", "continuing_subword_prefix", "max_input_chars_per_word"});
  }

  void operator()(std::string_view word, std::vector<Index>& ids) const {
    const std::size_t before = ids.size();
    if (!too_long(word) && append_pieces(word, ids)) return;
    ids.resize(before);
    ids.push_back(unknown_);
  }

 private:
  bool too_long(std::string_view word) const {
    if (word.size() <= max_chars_) return false;
    std::size_t chars = 0;
    for (const char byte : word) chars += U8_IS_TRAIL(byte) ? 0 : 1;
    return chars > max_chars_;
  }

  bool append_pieces(std::string_view word, std::vector<Index>& ids) const {
    std::string prefixed;
    for (std::size_t at = 0; at < word.size();) {
      std::string_view piece = word.substr(at, vocabulary_->longest_token());
      if (at > 0) piece = prefixed.assign(prefix_).append(piece);
      const std::size_t marker = at > 0 ? prefix_.size() : 0;
      Id id = no_id;
      while (piece.size() > marker && (id = vocabulary_->find(piece)) == no_id) {
        piece = piece.substr(0, previous_start(piece, piece.size()));
      }
      if (id == no_id) return false;
      ids.push_back(id);
      at += piece.size() - marker;
    }
    return true;
  }

  const Vocabulary* vocabulary_;
  std::string prefix_;
  Id unknown_;
  std::size_t max_chars_;
};

}  // namespace retape::detail::tokenizing
