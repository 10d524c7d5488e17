// Most of transformers' classes keep only the vocabulary and merges of tokenizer.json, and build
// the other sections anew from tokenizer_config.json.
#pragma once

#include <nlohmann/json.hpp>

#include <cstddef>
#include <map>
#include <string>
#include <utility>

#include "retape/data/tokenizer/classes.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/settings.hpp"

namespace retape::detail::tokenizing {

struct NamedToken {
  std::string content;
  Id id = no_id;
};
/// A tokenizer's special tokens, by keys such as "cls_token".
using Roles = std::map<std::string, NamedToken>;

/// A post_processor that starts a text with `first`, and ends each text with `last` if it is given.
inline nlohmann::json text_template(const NamedToken& first, const NamedToken* last) {
  using nlohmann::json;
  json pair = json::array();
  json specials;
  const auto add = [&](const char* kind, const std::string& name, int type_id) {
    pair.push_back({{kind, {{"id", name}, {"type_id", type_id}}}});
  };
  const auto add_token = [&](const NamedToken& token, int type_id) {
    add("SpecialToken", token.content, type_id);
    specials[token.content] = {{"id", token.content},
                               {"ids", json::array({token.id})},
                               {"tokens", json::array({token.content})}};
  };
  add_token(first, 0);
  add("Sequence", "A", 0);
  if (last != nullptr) add_token(*last, 0);
  const json single = pair;
  add("Sequence", "B", 1);
  if (last != nullptr) add_token(*last, 1);
  return {{"type", "TemplateProcessing"},
          {"single", single},
          {"pair", pair},
          {"special_tokens", specials}};
}

/// Builds the sections of tokenizer.json as the constructors of the classes do.
class ClassSections {
 public:
  /// `root` is tokenizer.json.
  ClassSections(Field root, const Settings& settings, const Roles& roles)
      : root_(std::move(root)), settings_(settings), roles_(roles) {}

  /// The result's "model" has only the options, and a section that it lacks stays the file's.
  nlohmann::json of(Family family) const {
    if (family == Family::bert) return bert();
    if (family == Family::xlm_roberta) return xlm_roberta();
    if (family == Family::clip) return clip();
    if (family == Family::llama) return llama();
    if (family == Family::qwen2) return qwen2();
    const bool prefix_space = settings_["add_prefix_space"].flag_or(false);
    nlohmann::json sections = bpe(nullptr, "");
    sections["normalizer"] = nullptr;
    sections["pre_tokenizer"] = byte_level(prefix_space);
    if (family == Family::roberta) {
      sections["post_processor"] = roberta_template(
          "cls_token", "sep_token", settings_["trim_offsets"].flag_or(true), prefix_space);
    }
    return sections;
  }

 private:
  using Json = nlohmann::json;

  const NamedToken& role(const std::string& key) const {
    if (!roles_.contains(key)) settings_[key].refuse("the tokenizer's class needs this token");
    return roles_.at(key);
  }

  Json bert() const {
    const Field accents = settings_["strip_accents"];
    return {{"model",
             {{"type", "WordPiece"},
              {"unk_token", role("unk_token").content},
              {"continuing_subword_prefix", "##"},
              {"max_input_chars_per_word", 100}}},
            {"normalizer",
             {{"type", "BertNormalizer"},
              {"clean_text", true},
              {"handle_chinese_chars", settings_["tokenize_chinese_chars"].flag_or(true)},
              {"strip_accents", accents.absent() ? Json() : Json(accents.flag_or(false))},
              {"lowercase", settings_["do_lower_case"].flag_or(true)}}},
            {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
            {"post_processor", text_template(role("cls_token"), &role("sep_token"))},
            {"decoder", {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}}}};
  }

  Json xlm_roberta() const {
    // The class takes a null for false.
    const bool prefix_space =
        !settings_.has("add_prefix_space") || settings_["add_prefix_space"].flag_or(false);
    const Json metaspace{{"type", "Metaspace"},
                         {"replacement", "\u2581"},
                         {"prepend_scheme", prefix_space ? "always" : "never"},
                         {"split", true}};
    const Json words = Json::array({{{"type", "WhitespaceSplit"}}, metaspace});
    return {{"model", {{"type", "Unigram"}, {"unk_id", 3}, {"byte_fallback", false}}},
            {"normalizer", precompiled_step()},
            {"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", words}}},
            {"post_processor", roberta_template("bos_token", "eos_token", false, false)},
            {"decoder", metaspace}};
  }

  /// The file's first Precompiled normalizer, or null. transformers opens no nested Sequence.
  Json precompiled_step() const {
    const Field section = root_["normalizer"];
    if (section.absent()) return nullptr;
    if (section["type"].text() == "Precompiled") return section.json();
    if (section["type"].text() != "Sequence") return nullptr;
    const Field steps = section["normalizers"];
    for (std::size_t i = 0; i < steps.size(); ++i) {
      if (steps.at(i)["type"].text() == "Precompiled") return steps.at(i).json();
    }
    return nullptr;
  }

  Json clip() const {
    Json sections = bpe(role("unk_token").content, "</w>");
    sections["normalizer"] = Json::parse(R"({"type": "Sequence", "normalizers": [
      {"type": "NFC"},
      {"type": "Replace", "pattern": {"Regex": "\\s+"}, "content": " "},
      {"type": "Lowercase"}]})");
    const char* words = R"(<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|)"
                        R"([\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+)";
    sections["pre_tokenizer"] = split_then(byte_level(false), words, "Removed", true);
    sections["post_processor"] = roberta_template("bos_token", "eos_token", false, false);
    return sections;
  }

  Json llama() const {
    const bool prefix_space = settings_["add_prefix_space"].flag_or(true);
    const char* scheme = is_set(settings_["legacy"]) ? "always" : "first";
    Json sections = bpe(nullptr, "");
    sections["model"]["fuse_unk"] = sections["model"]["byte_fallback"] = true;
    sections["normalizer"] = nullptr;
    sections["pre_tokenizer"] = {{"type", "Metaspace"},
                                 {"replacement", "\u2581"},
                                 {"prepend_scheme", prefix_space ? scheme : "never"},
                                 {"split", false}};
    sections["decoder"] = Json::parse(R"({"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "\u2581"}, "content": " "},
      {"type": "ByteFallback"},
      {"type": "Fuse"}]})");
    if (prefix_space) {
      sections["decoder"]["decoders"].push_back(
          {{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
    }
    return sections;
  }

  Json qwen2() const {
    const char* words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
                        R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
    Json bytes = byte_level(settings_["add_prefix_space"].flag_or(false));
    bytes["use_regex"] = false;
    Json sections = bpe(nullptr, "");
    sections["normalizer"] = {{"type", "NFC"}};
    sections["pre_tokenizer"] = split_then(bytes, words, "Isolated", false);
    return sections;
  }

  static Json split_then(const Json& next, const char* regex, const char* behavior, bool invert) {
    const Json split{{"type", "Split"},
                     {"pattern", {{"Regex", regex}}},
                     {"behavior", behavior},
                     {"invert", invert}};
    return {{"type", "Sequence"}, {"pretokenizers", Json::array({split, next})}};
  }

  static Json bpe(const Json& unknown, const char* suffix) {
    return {{"model",
             {{"type", "BPE"},
              {"dropout", nullptr},
              {"unk_token", unknown},
              {"continuing_subword_prefix", ""},
              {"end_of_word_suffix", suffix},
              {"fuse_unk", false},
              {"byte_fallback", false},
              {"ignore_merges", false}}},
            {"decoder", byte_level(true)}};
  }

  static Json byte_level(bool prefix_space) {
    return {{"type", "ByteLevel"},
            {"add_prefix_space", prefix_space},
            {"trim_offsets", true},
            {"use_regex", true}};
  }

  Json roberta_template(const char* first, const char* last, bool trim, bool prefix_space) const {
    const auto token = [&](const char* key) {
      return Json::array({role(key).content, role(key).id});
    };
    return {{"type", "RobertaProcessing"},
            {"cls", token(first)},
            {"sep", token(last)},
            {"trim_offsets", trim},
            {"add_prefix_space", prefix_space}};
  }

  Field root_;
  const Settings& settings_;
  const Roles& roles_;
};

}  // namespace retape::detail::tokenizing
