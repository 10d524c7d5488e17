// The "added_tokens" section: tokens that are found whole, before the text is cut into words.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/normalizer.hpp"
#include "retape/data/tokenizer/pre_tokenizer.hpp"
#include "retape/data/tokenizer/unicode.hpp"
#include "retape/data/tokenizer/utf8.hpp"
#include "retape/data/tokenizer/vocabulary.hpp"

namespace retape::detail::tokenizing {

struct AddedToken {
  Id id = no_id;
  bool single_word = false, lstrip = false, rstrip = false;
  bool is_split = false;  ///< stays ordinary text, but still hides the tokens inside it
};

/// Finds the leftmost token, and the longest of those that start there.
class TokenFinder {
 public:
  void add(std::string_view content, AddedToken token) {
    if (content.empty()) return;
    starts_[static_cast<std::uint8_t>(content[0])] = true;
    std::size_t node = 0;
    for (const char byte : content) {
      node = children_.try_emplace(edge(node, byte), tokens_.size()).first->second;
      if (node == tokens_.size()) tokens_.emplace_back();
    }
    if (tokens_[node].id == no_id) tokens_[node] = token;
  }

  /// Appends the tokens that it finds, and hands the text between them to `between`, in order.
  void extract(std::string_view text, std::vector<Index>& ids, const WordSink& between) const {
    std::size_t done = 0;
    std::size_t spaces_end = 0;  // so that no run of spaces is read twice
    for (std::size_t at = 0; at < text.size();) {
      std::size_t start = at;
      const AddedToken* token = next_token(text, at);
      if (token == nullptr || token->is_split) continue;
      if (token->single_word && touches_word(text, start, at)) continue;
      if (token->lstrip) {
        start = done + trailing_space(text.substr(done, std::max(start, done) - done));
      }
      if (token->rstrip) spaces_end = skip_while(text, std::max(at, spaces_end), is_space);
      if (start > done) between(text.substr(done, start - done));
      done = token->rstrip ? spaces_end : at;
      if (start < done) ids.push_back(token->id);
    }
    if (done < text.size()) between(text.substr(done));
  }

 private:
  static std::uint64_t edge(std::uint64_t node, char byte) {
    return node << 8U | static_cast<std::uint8_t>(byte);
  }

  static bool touches_word(std::string_view text, std::size_t start, std::size_t end) {
    return (start > 0 && is_word_char(char_at(text, previous_start(text, start)))) ||
           (end < text.size() && is_word_char(char_at(text, end)));
  }

  /// Steps over the token that starts at `at`, or else over one byte.
  const AddedToken* next_token(std::string_view text, std::size_t& at) const {
    const std::size_t start = at++;
    if (!starts_[static_cast<std::uint8_t>(text[start])]) return nullptr;
    const AddedToken* longest = nullptr;
    for (std::size_t node = 0, i = start; i < text.size(); ++i) {
      const auto child = children_.find(edge(node, text[i]));
      if (child == children_.end()) break;
      node = child->second;
      if (tokens_[node].id == no_id) continue;
      longest = &tokens_[node];
      at = i + 1;
    }
    return longest;
  }

  // A trie, whose root is node 0.
  std::vector<AddedToken> tokens_{1};
  std::unordered_map<std::uint64_t, std::size_t> children_;
  std::array<bool, 256> starts_{};
};

struct AddedTokens {
  /// The most bytes in all added tokens. Their trie takes about fifty times as much.
  static constexpr std::size_t max_bytes = 8U << 20U;

  TokenFinder in_raw_text, in_normalized_text;
  Vocabulary vocabulary;
  std::vector<Index> special_ids;  ///< sorted
  std::unordered_map<Index, std::string>
      normalized_forms;  ///< of the tokens that normalizing changes

  AddedTokens(const Field& section, const Vocabulary& model, const Normalizer& normalize,
              bool split_special) {
    Id next_id = model.count();
    std::size_t bytes = 0;
    // The tries are built only after all checks, so that refusing a file takes little memory.
    std::vector<std::tuple<TokenFinder*, std::string, AddedToken>> accepted;
    for (std::size_t i = 0; !section.absent() && i < section.size(); ++i) {
      const Field entry = section.at(i);
      entry.allow_options(
          {"id", "content", "special", "normalized", "single_word", "lstrip", "rstrip"});
      const std::string& content = entry["content"].text();
      if (content.empty() || vocabulary.find(content) == entry["id"].id()) continue;
      if (vocabulary.find(content) != no_id) entry.refuse(in_quotes(content) + " is added twice");
      const Id id = model.find(content) == no_id ? next_id : model.find(content);
      check_id(entry, id, model);
      next_id = std::max(next_id, id + 1);
      vocabulary.add(content, entry["id"]);

      const bool special = entry["special"].flag_or(false);
      if (special) special_ids.push_back(id);
      const bool normalized = entry["normalized"].flag_or(!special);
      const std::string sought = normalized ? normalize(content) : content;
      entry.check_length(sought);
      if (sought != content) normalized_forms.emplace(id, sought);
      bytes += sought.size();
      if (bytes > max_bytes) section.refuse(join("they exceed the limit of ", max_bytes, " bytes"));
      accepted.emplace_back(
          normalized ? &in_normalized_text : &in_raw_text, sought,
          AddedToken{id, entry["single_word"].flag_or(false), entry["lstrip"].flag_or(false),
                     entry["rstrip"].flag_or(false), special && split_special});
    }
    for (const auto& [finder, sought, token] : accepted) finder->add(sought, token);
    std::sort(special_ids.begin(), special_ids.end());
  }

 private:
  /// The tokenizers package renumbers added tokens, whatever the file says. Where the two ids
  /// differ, nothing tells which one the model was trained with, so that is an error.
  static void check_id(const Field& entry, Id id, const Vocabulary& model) {
    const std::string& content = entry["content"].text();
    if (entry["id"].id() != id) {
      entry.refuse(join(in_quotes(content), " has the id ", entry["id"].id(),
                        ", but its place in the vocabulary gives it ", id));
    }
    const std::string* owner = model.token(id);
    if (owner != nullptr && *owner != content) {
      entry.refuse(join(in_quotes(*owner), " has the same id, ", id));
    }
  }
};

}  // namespace retape::detail::tokenizing
