// A folder's added and special tokens. Four files can list them, and transformers merges the lists.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/data/tokenizer/class_sections.hpp"
#include "retape/data/tokenizer/classes.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/settings.hpp"

namespace retape::detail::tokenizing {

class FolderTokens {
 public:
  /// `root` is tokenizer.json.
  FolderTokens(const Field& root, const Settings& settings, Family family)
      : vocab_(root["model"]["vocab"]), next_id_(static_cast<Id>(vocab_.json().size())) {
    if (vocab_.json().is_array()) {
      for (Id id = 0; id < next_id_; ++id) unigram_ids_[vocab_.at(id).at(0).text()] = id;
    } else {
      vocab_.expect(vocab_.json().is_object(), "an object");
    }
    read_roles(root, settings, family);
    read_extras(settings);
    const std::vector<std::pair<Id, Token>> in_file = read_list(root["added_tokens"]);
    if (family == Family::plain) {
      for (const auto& [id, token] : in_file) keep(id, token);
    }
    for (const auto& [id, token] : numbered_tokens(settings, in_file)) add_numbered(id, token);
    add_unnumbered();
    if (family == Family::qwen2) reset_special_tokens();

    std::map<Id, nlohmann::json> before;
    for (const auto& [id, token] : in_file) before[id] = token.entry;
    is_changed = before != entries_ && (family != Family::plain || has_added_);
  }

  /// The "added_tokens" section of a tokenizer.json with these tokens.
  nlohmann::json section() const {
    nlohmann::json list = nlohmann::json::array();
    for (const auto& [id, entry] : entries_) list.emplace_back(entry)["id"] = id;
    return list;
  }

  /// The special tokens that have no role.
  std::vector<std::string> extra_tokens() const {
    std::vector<std::string> contents;
    for (std::size_t i = first_extra_; i < unnumbered_.size(); ++i) {
      contents.push_back(unnumbered_[i].content());
    }
    return contents;
  }

  Roles roles;
  /// Where each token is named that has no id in tokenizer.json.
  std::map<Id, std::string> new_tokens;
  bool is_changed = false;  ///< whether section() differs from the file's

 private:
  struct Token {
    nlohmann::json entry;  ///< as in tokenizer.json, without the id
    std::string place;
    bool states_normalized = false;

    const std::string& content() const { return entry["content"].get_ref<const std::string&>(); }
    void make_special() {
      entry["special"] = true;
      if (!states_normalized) entry["normalized"] = false;
    }
  };

  static Token plain_token(const std::string& content, bool special, const std::string& place) {
    return {{{"content", content},
             {"special", special},
             {"normalized", !special},
             {"single_word", false},
             {"lstrip", false},
             {"rstrip", false}},
            place};
  }

  /// A string is a special token, and an object has its own options.
  static Token read_token(const Field& field) {
    if (!field.json().is_object()) return plain_token(field.text(), true, field.place());
    field.allow_options(
        {"__type", "id", "content", "special", "normalized", "single_word", "lstrip", "rstrip"});
    Token token =
        plain_token(field["content"].text(), field["special"].flag_or(false), field.place());
    for (const char* option : {"normalized", "single_word", "lstrip", "rstrip"}) {
      token.entry[option] = field[option].flag_or(token.entry[option]);
    }
    token.states_normalized = !field["normalized"].absent();
    return token;
  }

  static std::vector<std::pair<Id, Token>> read_list(const Field& list) {
    std::vector<std::pair<Id, Token>> tokens;
    for (std::size_t i = 0; !list.absent() && i < list.size(); ++i) {
      tokens.emplace_back(list.at(i)["id"].id(), read_token(list.at(i)));
    }
    return tokens;
  }

  void add_role(const std::string& key, Token token) {
    if (token.content().empty()) return;
    token.make_special();
    named_.insert(token.content());
    roles[key].content = token.content();
    unnumbered_.push_back(std::move(token));
  }

  /// transformers numbers new tokens in this order.
  void read_roles(const Field& root, const Settings& settings, Family family) {
    const std::map<std::string, std::string> defaults = default_tokens(family);
    const std::vector<std::string> usual{"bos_token", "eos_token", "unk_token", "sep_token",
                                         "pad_token", "cls_token", "mask_token"};
    // The other classes always pass a pad_token of their own, even if it is None.
    const bool pads_as_file = family == Family::plain || family == Family::llama;
    for (const std::string& key : usual) {
      const Field field = settings[key];
      if (settings.has(key)) {
        if (field.absent()) continue;
        add_role(key, read_token(field));
        listed_.insert(read_token(field).content());
      } else if (defaults.contains(key)) {
        const std::string place = field.place() + ", which its class has by default";
        add_role(key, plain_token(defaults.at(key), true, place));
      } else if (key == "pad_token" && pads_as_file && !root["padding"].absent()) {
        add_role(key, read_token(root["padding"]["pad_token"]));
      }
    }

    std::map<std::string, Field> others;
    for (const std::string& key : settings.keys()) {
      const Field field = settings[key];
      if (!key.ends_with("_token") || std::ranges::count(usual, key) > 0) continue;
      if (field.json().is_string() || field.json().is_object()) others.emplace(key, field);
    }
    for (const Field& group : {settings.config["extra_special_tokens"],
                               settings.special_tokens_map["extra_special_tokens"]}) {
      if (!group.json().is_object()) continue;
      for (const auto& item : group.json().items()) {
        others.insert_or_assign(item.key(), group[item.key()]);
      }
    }
    if (const Field saved = settings["model_specific_special_tokens"];
        others.empty() && saved.json().is_object()) {
      for (const auto& item : saved.json().items()) others.emplace(item.key(), saved[item.key()]);
    }
    first_other_ = unnumbered_.size();
    for (const auto& [key, field] : others) add_role(key, read_token(field));
    first_extra_ = unnumbered_.size();
  }

  /// additional_special_tokens is the older name of extra_special_tokens, and counts only where
  /// there is no list under the newer one.
  void read_extras(const Settings& settings) {
    const std::string newer = "extra_special_tokens";
    const std::string older = "additional_special_tokens";
    const SettingsFile& config = settings.config;
    const SettingsFile& map = settings.special_tokens_map;
    bool has_list = false;
    const auto read = [&](const SettingsFile& file, const std::string& key) {
      const Field list = file[key];
      if (!file.has(key) || list.json().is_object()) return;
      has_list = true;
      for (std::size_t i = 0; !list.absent() && i < list.size(); ++i) {
        Token& token = unnumbered_.emplace_back(read_token(list.at(i)));
        if (&file == &map || named_.contains(token.content())) token.make_special();
      }
    };
    read(config, config.has(older) && !is_set(config[newer]) ? older : newer);
    read(map, newer);
    for (const std::string& content : extra_tokens()) listed_.insert(content);
    if (!has_list) read(map, older);
    if (!has_list) read(config, older);
  }

  /// The tokens that come with an id.
  std::map<Id, Token> numbered_tokens(const Settings& settings,
                                      const std::vector<std::pair<Id, Token>>& in_file) const {
    std::map<Id, Token> tokens;
    if (const Field list = settings.config["added_tokens_decoder"]; !list.absent()) {
      list.expect(list.json().is_object(), "an object");
      for (const auto& item : list.json().items()) {
        const std::string& key = item.key();
        Id id = no_id;
        const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
        if (error != std::errc() || end != key.data() + key.size()) list[key].refuse("not an id");
        tokens.insert_or_assign(id, read_token(list[key]));
      }
      return tokens;
    }
    for (const auto& item : settings.added_tokens.json.items()) {
      const Field id = settings.added_tokens[item.key()];
      id.check_length(item.key());
      Token token = plain_token(item.key(), listed_.contains(item.key()), id.place());
      token.states_normalized = true;
      if (!tokens.emplace(id.id(), token).second) id.refuse("another token has the same id");
    }
    for (const auto& [id, token] : in_file) tokens.insert_or_assign(id, token);
    return tokens;
  }

  void keep(Id id, const Token& token) {
    if (token.content().empty()) return;
    entries_[id] = token.entry;
    ids_[token.content()] = id;
    next_id_ = std::max(next_id_, id + 1);
  }

  Id find(const std::string& content) const {
    if (const auto added = ids_.find(content); added != ids_.end()) return added->second;
    if (vocab_.json().is_array()) {
      const auto listed = unigram_ids_.find(content);
      return listed == unigram_ids_.end() ? no_id : listed->second;
    }
    return vocab_[content].absent() ? no_id : vocab_[content].id();
  }

  Id add(const Token& token) {
    const Id known = find(token.content());
    const Id id = known == no_id ? next_id_ : known;
    if (known == no_id) new_tokens[id] = token.place;
    keep(id, token);
    has_added_ = true;
    return id;
  }

  void add_numbered(Id stated, Token token) {
    const auto held = entries_.find(stated);
    if (token.content().empty() || (held != entries_.end() && held->second == token.entry)) return;
    if (named_.contains(token.content())) token.make_special();
    // transformers would go on with the new id, but the model may know the token by either.
    const Id id = add(token);
    require(id == stated, "Tokenizer", token.place, ": ", in_quotes(token.content()),
            " has the id ", stated, ", but its place in the vocabulary gives it ", id);
  }

  void add_unnumbered() {
    const std::map<std::string, Id> numbered = ids_;
    std::set<nlohmann::json> seen;
    bool has_new_other = false;
    for (std::size_t i = 0; i < unnumbered_.size(); ++i) {
      const Token& token = unnumbered_[i];
      if (token.content().empty() || numbered.contains(token.content())) continue;
      if (!seen.insert(token.entry).second) continue;
      if (i >= first_other_ && i < first_extra_ && find(token.content()) == no_id) {
        require(!std::exchange(has_new_other, true), "Tokenizer", token.place, ": ",
                in_quotes(token.content()), " is one of several named tokens that have no id, ",
                "so theirs would depend on the order of the keys; add them to tokenizer.json");
      }
      add(token);
    }
    for (auto& [key, role] : roles) role.id = find(role.content);
  }

  /// Qwen2's class adds its special tokens once more, without their options.
  void reset_special_tokens() {
    for (const Token& token : unnumbered_) {
      keep(find(token.content()), plain_token(token.content(), true, token.place));
    }
  }

  Field vocab_;
  std::unordered_map<std::string_view, Id> unigram_ids_;  ///< filled if `vocab_` is a list
  Id next_id_;
  std::map<Id, nlohmann::json> entries_;
  std::map<std::string, Id> ids_;
  bool has_added_ = false;
  std::set<std::string> named_;   ///< the contents of the roles
  std::set<std::string> listed_;  ///< those that are special if added_tokens.json has them
  /// The seven usual roles, then those that a model adds, then the extra special tokens.
  std::vector<Token> unnumbered_;
  std::size_t first_other_ = 0, first_extra_ = 0;
};

}  // namespace retape::detail::tokenizing
