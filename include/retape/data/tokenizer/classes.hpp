// transformers' tokenizer classes. Most keep only the vocabulary and merges of tokenizer.json, and
// build the other sections anew from tokenizer_config.json.
#pragma once

#include <nlohmann/json.hpp>

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/settings.hpp"

namespace retape::detail::tokenizing {

/// A `plain` class takes tokenizer.json as it is.
enum class Family : std::uint8_t { plain, bert, roberta, clip, gpt2 };

struct TokenizerClass {
  Family family;
  std::string_view names;        ///< the usual name first, then its aliases
  std::string_view model_types;  ///< those that get this class when the folder names none
  bool gives_type_ids = false;

  std::string name() const { return std::string(names.substr(0, names.find(' '))); }
};

inline constexpr auto tokenizer_classes = std::to_array<TokenizerClass>({
    {Family::plain, "PreTrainedTokenizerFast TokenizersBackend", "clip_text_model modernbert"},
    {Family::bert,
     "BertTokenizer ConvBertTokenizer DPRContextEncoderTokenizer DPRQuestionEncoderTokenizer "
     "ElectraTokenizer LayoutLMTokenizer LxmertTokenizer MobileBertTokenizer SqueezeBertTokenizer",
     "bert blip chinese_clip convbert distilbert electra ernie layoutlm megatron-bert mobilebert "
     "nomic_bert squeezebert",
     true},
    {Family::bert, "DistilBertTokenizer", ""},
    {Family::roberta,
     "RobertaTokenizer BartTokenizer LEDTokenizer LongformerTokenizer MvpTokenizer",
     "bart data2vec-text longformer roberta roberta-prelayernorm"},
    {Family::clip, "CLIPTokenizer", "clip clipseg owlv2 owlvit"},
    {Family::gpt2, "GPT2Tokenizer", "blip-2 gpt2 gpt_neo gptj opt"},
});
inline constexpr const TokenizerClass& plain_class = tokenizer_classes[0];

inline const TokenizerClass* find_class(std::string_view TokenizerClass::* list,
                                        const std::string& word) {
  for (const TokenizerClass& candidate : tokenizer_classes) {
    const std::string words = ' ' + std::string(candidate.*list) + ' ';
    if (!word.empty() && words.find(' ' + word + ' ') != std::string::npos) return &candidate;
  }
  return nullptr;
}

inline const TokenizerClass* class_of_model(const Settings& settings) {
  return find_class(&TokenizerClass::model_types, settings.model["model_type"].text_or(""));
}

/// The key that chooses the class. It is absent if the folder leaves the choice open.
inline Field class_key(const Settings& settings) {
  for (const SettingsFile* file : {&settings.config, &settings.model}) {
    if (is_set((*file)["tokenizer_class"])) return (*file)["tokenizer_class"];
  }
  return settings.model["model_type"];
}

[[noreturn]] inline void refuse_class(const Field& key, const std::string& cause) {
  key.refuse(cause + ". To use tokenizer.json as it is, here and in transformers, set " +
             "tokenizer_class to " + in_quotes(plain_class.name()) + " in tokenizer_config.json");
}

/// The class that AutoTokenizer picks.
inline const TokenizerClass& choose_class(const Settings& settings) {
  const Field key = class_key(settings);
  if (!is_set(key)) return plain_class;
  std::string name = key.text();
  const TokenizerClass* found = class_of_model(settings);
  if (key.place().ends_with("tokenizer_class")) {
    if (name != plain_class.name() && name.ends_with("Fast")) name.resize(name.size() - 4);
    found = find_class(&TokenizerClass::names, name);
  }
  if (found == nullptr) {
    refuse_class(key, "retape does not know what transformers builds for " + in_quotes(key.text()));
  }
  return *found;
}

/// The special tokens that a class has unless the settings name others, by their keys.
inline std::map<std::string, std::string> default_tokens(Family family) {
  const std::string end = "<|endoftext|>";
  switch (family) {
    case Family::bert:
      return {{"unk_token", "[UNK]"},
              {"sep_token", "[SEP]"},
              {"pad_token", "[PAD]"},
              {"cls_token", "[CLS]"},
              {"mask_token", "[MASK]"}};
    case Family::roberta:
      return {{"bos_token", "<s>"},    {"eos_token", "</s>"},  {"unk_token", "<unk>"},
              {"sep_token", "</s>"},   {"pad_token", "<pad>"}, {"cls_token", "<s>"},
              {"mask_token", "<mask>"}};
    case Family::clip:
      return {{"bos_token", "<|startoftext|>"},
              {"eos_token", end},
              {"unk_token", end},
              {"pad_token", end}};
    case Family::gpt2:
      return {{"bos_token", end}, {"eos_token", end}, {"unk_token", end}};
    default:
      return {};
  }
}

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
  ClassSections(const Settings& settings, const Roles& roles)
      : settings_(settings), roles_(roles) {}

  /// The result's "model" has only the options, and a section that it lacks stays the file's.
  nlohmann::json of(Family family) const {
    if (family == Family::bert) return bert();
    if (family == Family::clip) return clip();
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

  Json clip() const {
    Json sections = bpe(role("unk_token").content, "</w>");
    sections["normalizer"] = Json::parse(R"({"type": "Sequence", "normalizers": [
      {"type": "NFC"},
      {"type": "Replace", "pattern": {"Regex": "\\s+"}, "content": " "},
      {"type": "Lowercase"}]})");
    const char* words = R"(<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|)"
                        R"([\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+)";
    const Json split{{"type", "Split"},
                     {"pattern", {{"Regex", words}}},
                     {"behavior", "Removed"},
                     {"invert", true}};
    sections["pre_tokenizer"] = {{"type", "Sequence"},
                                 {"pretokenizers", Json::array({split, byte_level(false)})}};
    sections["post_processor"] = roberta_template("bos_token", "eos_token", false, false);
    return sections;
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

  const Settings& settings_;
  const Roles& roles_;
};

}  // namespace retape::detail::tokenizing
