// Byte-pair encoding: starts from a word's characters and merges neighbours, in the order of the
// file's list and from left to right. A heap keeps that at n log n for a word of any length.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "retape/core/shape.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/utf8.hpp"
#include "retape/data/tokenizer/vocabulary.hpp"

namespace retape::detail::tokenizing {

class Bpe {
 public:
  Bpe(const Field& model, const Vocabulary& vocabulary)
      : vocabulary_(&vocabulary),
        prefix_(model["continuing_subword_prefix"].text_or("")),
        suffix_(model["end_of_word_suffix"].text_or("")),
        fuse_unknown_(model["fuse_unk"].flag_or(false)),
        whole_words_first_(model["ignore_merges"].flag_or(false)) {
    model.allow_options({"vocab", "merges", "unk_token", "fuse_unk", "continuing_subword_prefix",
                         "end_of_word_suffix", "ignore_merges", "dropout", "byte_fallback"});
    if (!model["dropout"].absent() && model["dropout"].json() != 0) {
      model.refuse("dropout is not supported");
    }
    for (UChar32 c = 0; c < ByteAlphabet::end; ++c) {
      std::string token;
      append_char(token, c);
      char_ids_[c] = vocabulary.find(token);
    }
    byte_ids_.fill(no_id);
    if (model["byte_fallback"].flag_or(false)) read_byte_tokens(model["byte_fallback"]);
    read_unknown(model["unk_token"]);
    read_merges(model["merges"]);
  }

  void operator()(std::string_view word, std::vector<Index>& ids) const {
    const Id whole = whole_words_first_ ? vocabulary_->find(word) : no_id;
    if (whole != no_id) return ids.push_back(whole);
    std::vector<Symbol> symbols = characters(word);
    merge(symbols);
    for (const Symbol& symbol : symbols) {
      if (symbol.id != no_id) ids.push_back(symbol.id);
    }
  }

 private:
  static constexpr std::int32_t none = -1;

  /// A node of a linked list. A symbol that was merged into the one before it has no id and no
  /// rank.
  struct Symbol {
    Id id;
    std::int32_t previous, next;
    std::int32_t rank = none;  ///< of its merge with the next symbol
  };

  static std::uint64_t pack(std::uint64_t high, std::uint64_t low) { return high << 32U | low; }

  void read_byte_tokens(const Field& option) {
    // The package would spell the affix in bytes too, which no decoder undoes.
    if (!prefix_.empty() || !suffix_.empty()) {
      option.refuse("it is not supported beside a prefix or a suffix");
    }
    constexpr std::string_view hex = "0123456789ABCDEF";
    for (std::size_t byte = 0; byte < byte_ids_.size(); ++byte) {
      byte_ids_[byte] = vocabulary_->find(join("<0x", hex[byte / 16], hex[byte % 16], '>'));
    }
  }

  void read_unknown(const Field& name) {
    if (name.absent()) return;
    // Byte-level files often name one that they neither have nor need.
    unknown_ = vocabulary_->find(name.text());
    if (unknown_ == no_id) missing_unknown_ = name.place() + ": " + in_quotes(name.text());
  }

  static std::pair<std::string_view, std::string_view> read_pair(const Field& merge) {
    if (!merge.json().is_string()) {
      merge.expect(merge.size() == 2, "two tokens");
      return {merge.at(0).text(), merge.at(1).text()};
    }
    const std::string_view both = merge.text();
    const std::size_t space = both.find(' ');
    if (space == std::string_view::npos || space != both.rfind(' ')) {
      merge.refuse(in_quotes(both) + " is not two tokens with a space between them");
    }
    return {both.substr(0, space), both.substr(space + 1)};
  }

  void read_merges(const Field& merges) {
    ranks_.reserve(merges.size());
    for (std::size_t i = 0; i < merges.size(); ++i) {
      const Field merge = merges.at(i);
      if (merge.json().is_string() && merge.text().starts_with("#version")) continue;
      const auto [left, right] = read_pair(merge);
      const Id left_id = vocabulary_->get(left, merge);
      const Id right_id = vocabulary_->get(right, merge);
      if (!right.starts_with(prefix_)) {
        merge.refuse(in_quotes(right) + " lacks the prefix " + in_quotes(prefix_));
      }
      ranks_[pack(left_id, right_id)] = static_cast<std::int32_t>(merged_ids_.size());
      merged_ids_.push_back(
          vocabulary_->get(std::string(left).append(right.substr(prefix_.size())), merge));
    }
  }

  /// Steps over one character, and gives its id in that place of the word.
  Id next_char_id(std::string_view word, std::size_t& at) const {
    const std::size_t start = at;
    const UChar32 c = next_char(word, at);
    const bool prefixed = start > 0 && !prefix_.empty();
    const bool suffixed = at == word.size() && !suffix_.empty();
    if (!prefixed && !suffixed && c < ByteAlphabet::end) return char_ids_[c];
    std::string token = prefixed ? prefix_ : std::string();
    token += word.substr(start, at - start);
    if (suffixed) token += suffix_;
    return vocabulary_->find(token);
  }

  /// Whether byte_fallback has a token for each byte of a character.
  bool spells(std::string_view character) const {
    return std::ranges::all_of(character,
                               [&](std::uint8_t byte) { return byte_ids_[byte] != no_id; });
  }

  std::vector<Symbol> characters(std::string_view word) const {
    std::vector<Symbol> symbols;
    symbols.reserve(word.size());
    const auto append = [&](Id id) {
      const auto place = static_cast<std::int32_t>(symbols.size());
      if (id != no_id) symbols.push_back({id, place - 1, place + 1});
    };
    // As in the tokenizers package, the unknown token waits for the next known character, so bytes
    // may come before it.
    Id waiting = no_id;
    for (std::size_t start = 0, at = 0; at < word.size(); start = at) {
      const Id id = next_char_id(word, at);
      const std::string_view character = word.substr(start, at - start);
      if (id != no_id) {
        append(std::exchange(waiting, no_id));
        append(id);
      } else if (spells(character)) {
        for (const std::uint8_t byte : character) append(byte_ids_[byte]);
      } else {
        require(missing_unknown_.empty(), "Tokenizer", missing_unknown_,
                " is not in the vocabulary, and the text has an unknown character");
        if (!fuse_unknown_) append(waiting);
        waiting = unknown_;
      }
    }
    append(waiting);
    if (!symbols.empty()) symbols.back().next = none;
    return symbols;
  }

  void merge(std::vector<Symbol>& symbols) const {
    if (symbols.size() < 2) return;
    std::vector<std::uint64_t> queue;  // rank and place, the least first
    queue.reserve(2 * symbols.size());
    const auto offer = [&](std::int32_t place) {
      Symbol& left = symbols[place];
      const auto found =
          left.next == none ? ranks_.end() : ranks_.find(pack(left.id, symbols[left.next].id));
      left.rank = found == ranks_.end() ? none : found->second;
      if (left.rank == none) return;
      queue.push_back(pack(left.rank, place));
      std::push_heap(queue.begin(), queue.end(), std::greater<>());
    };
    for (std::int32_t place = 0; place < std::ssize(symbols); ++place) offer(place);

    while (!queue.empty()) {
      std::pop_heap(queue.begin(), queue.end(), std::greater<>());
      const auto rank = static_cast<std::int32_t>(queue.back() >> 32U);
      const auto place = static_cast<std::int32_t>(queue.back());
      queue.pop_back();
      Symbol& left = symbols[place];
      if (left.rank != rank) continue;  // one of the two has been merged since
      left.id = merged_ids_[rank];
      left.next = std::exchange(symbols[left.next], {no_id, none, none}).next;
      if (left.next != none) symbols[left.next].previous = place;
      if (left.previous != none) offer(left.previous);
      offer(place);
    }
  }

  const Vocabulary* vocabulary_;
  std::string prefix_, suffix_;
  bool fuse_unknown_, whole_words_first_;
  Id unknown_ = no_id;
  std::string missing_unknown_;  ///< begins the error if unk_token is not in the vocabulary
  std::array<Id, ByteAlphabet::end> char_ids_{};
  std::array<Id, 256> byte_ids_{};                         ///< all no_id without byte_fallback
  std::unordered_map<std::uint64_t, std::int32_t> ranks_;  ///< by pair of ids
  std::vector<Id> merged_ids_;                             ///< by rank
};

}  // namespace retape::detail::tokenizing
