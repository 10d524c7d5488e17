// Maps tokens to their ids, and ids to their tokens.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/tokenizer/field.hpp"

namespace retape::detail::tokenizing {

class Vocabulary {
 public:
  Vocabulary() = default;
  /// `vocab` maps tokens to ids or, with `is_list`, lists each token with its score.
  Vocabulary(const Field& vocab, bool is_list) {
    vocab.expect(is_list ? vocab.json().is_array() : vocab.json().is_object(),
                 is_list ? "an array" : "an object");
    if (vocab.json().empty()) vocab.refuse("there are no tokens");
    tokens_.reserve(vocab.json().size());
    ids_.reserve(vocab.json().size());
    if (is_list) {
      // A token that is listed twice has its last id, and `ids_` keeps the first that it gets.
      for (std::size_t id = vocab.size(); id-- > 0;) {
        insert(vocab.at(id).at(0).text(), static_cast<Id>(id));
      }
      return;
    }
    for (const auto& entry : vocab.json().get_ref<const nlohmann::json::object_t&>()) {
      vocab.check_length(entry.first);
      add(entry.first, vocab[entry.first]);
    }
  }
  Vocabulary(const Vocabulary&) = delete;  // ids_ points into tokens_
  Vocabulary& operator=(const Vocabulary&) = delete;

  void add(const std::string& token, const Field& id) {
    if (const std::string* owner = this->token(id.id())) {
      id.refuse(join(in_quotes(*owner), " has the same id, ", id.id()));
    }
    insert(token, id.id());
  }

  /// Returns the token's id, or no_id if there is no such token.
  Id find(std::string_view token) const {
    const auto entry = ids_.find(token);
    return entry == ids_.end() ? no_id : entry->second;
  }
  /// Returns the id of a token that the file names at `where`, or throws.
  Id get(std::string_view token, const Field& where) const {
    const Id id = find(token);
    if (id == no_id) where.refuse(in_quotes(token) + " is not in the vocabulary");
    return id;
  }
  const std::string* token(Index id) const {
    const auto entry = id >= 0 && id < end_ ? tokens_.find(static_cast<Id>(id)) : tokens_.end();
    return entry == tokens_.end() ? nullptr : &entry->second;
  }

  Id count() const { return static_cast<Id>(tokens_.size()); }
  /// The highest id + 1.
  Id end() const { return end_; }
  std::size_t longest_token() const { return longest_; }

 private:
  void insert(const std::string& token, Id id) {
    ids_.emplace(tokens_.emplace(id, token).first->second, id);
    end_ = std::max(end_, id + 1);
    longest_ = std::max(longest_, token.size());
  }

  std::unordered_map<Id, std::string> tokens_;
  std::unordered_map<std::string_view, Id> ids_;
  Id end_ = 0;
  std::size_t longest_ = 0;
};

}  // namespace retape::detail::tokenizing
