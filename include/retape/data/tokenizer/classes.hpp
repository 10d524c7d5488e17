// transformers' tokenizer classes, and which of them a folder gets.
#pragma once

#include <nlohmann/json.hpp>

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "retape/core/error.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/settings.hpp"

namespace retape::detail::tokenizing {

/// A `plain` class takes tokenizer.json as it is.
enum class Family : std::uint8_t { plain, bert, roberta, xlm_roberta, clip, gpt2, llama, qwen2 };

struct TokenizerClass {
  Family family;
  std::string_view names;        ///< the usual name first, then its aliases
  std::string_view model_types;  ///< those that get this class when the folder names none
  bool gives_type_ids = false;
  std::string_view imposed_by{};  ///< the model types that get it whatever the folder names

  bool keeps_post_processor() const {
    return family != Family::bert && family != Family::roberta && family != Family::xlm_roberta &&
           family != Family::clip;
  }
  std::string name() const { return std::string(names.substr(0, names.find(' '))); }
};

inline constexpr auto tokenizer_classes = std::to_array<TokenizerClass>({
    {Family::plain, "PreTrainedTokenizerFast TokenizersBackend",
     "clip_text_model llama ministral mistral mixtral modernbert", false,
     "ministral mistral mixtral modernbert"},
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
    {Family::xlm_roberta, "XLMRobertaTokenizer", "xlm-roberta xmod"},
    {Family::clip, "CLIPTokenizer", "clip clipseg owlv2 owlvit"},
    {Family::gpt2, "GPT2Tokenizer", "blip-2 gpt2 gpt_neo gptj opt"},
    {Family::llama, "LlamaTokenizer", ""},
    {Family::qwen2, "Qwen2Tokenizer",
     "qwen2 qwen2_5_vl qwen2_moe qwen2_vl qwen3 qwen3_moe qwen3_vl", false, "qwen2"},
});
inline constexpr const TokenizerClass& plain_class = tokenizer_classes[0];

/// The model types that get, whatever the folder names, a class that retape does not build for
/// them.
inline constexpr std::string_view unsupported_model_types =
    "hyperclovax_vision_v2 qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen4_exp siglip2";

inline bool has_word(std::string_view words, const std::string& word) {
  return !word.empty() && join(' ', words, ' ').find(' ' + word + ' ') != std::string::npos;
}

inline const TokenizerClass* find_class(std::string_view TokenizerClass::* list,
                                        const std::string& word) {
  for (const TokenizerClass& candidate : tokenizer_classes) {
    if (has_word(candidate.*list, word)) return &candidate;
  }
  return nullptr;
}

inline const TokenizerClass* class_of_model(const Settings& settings) {
  return find_class(&TokenizerClass::model_types, settings.model["model_type"].text_or(""));
}

inline bool is_class_imposed(const Settings& settings) {
  return find_class(&TokenizerClass::imposed_by, settings.model["model_type"].text_or("")) !=
         nullptr;
}

/// The key that chooses the class. It is absent if the folder leaves the choice open.
inline Field class_key(const Settings& settings) {
  if (is_class_imposed(settings)) return settings.model["model_type"];
  for (const SettingsFile* file : {&settings.config, &settings.model}) {
    if (is_set((*file)["tokenizer_class"])) return (*file)["tokenizer_class"];
  }
  return settings.model["model_type"];
}

[[noreturn]] inline void refuse_class(const Settings& settings, const std::string& cause) {
  const Field key = class_key(settings);
  if (is_class_imposed(settings)) key.refuse(cause);
  key.refuse(cause + ". To use tokenizer.json as it is, here and in transformers, set " +
             "tokenizer_class to " + in_quotes(plain_class.name()) + " in tokenizer_config.json");
}

/// Whether retape knows how AutoTokenizer treats the folder's model type.
inline bool knows_model_type(const Settings& settings) {
  return !is_set(settings.model["model_type"]) || class_of_model(settings) != nullptr;
}

/// The class that the folder's `class_key` stands for, or null if retape does not know it.
inline const TokenizerClass* class_named_by(const Field& key, const Settings& settings) {
  if (!key.place().ends_with("tokenizer_class")) return class_of_model(settings);
  std::string name = key.text();
  if (name != plain_class.name() && name.ends_with("Fast")) name.resize(name.size() - 4);
  return find_class(&TokenizerClass::names, name);
}

/// The class that AutoTokenizer picks for a folder with the tokenizer.json `file`.
inline const TokenizerClass& choose_class(const Settings& settings, const nlohmann::json& file) {
  if (const Field type = settings.model["model_type"];
      has_word(unsupported_model_types, type.text_or(""))) {
    type.refuse("retape does not know what transformers builds for " + in_quotes(type.text()));
  }
  const Field key = class_key(settings);
  if (!is_set(key)) return plain_class;
  const TokenizerClass* found = class_named_by(key, settings);
  if (found == nullptr) {
    refuse_class(settings,
                 "retape does not know what transformers builds for " + in_quotes(key.text()));
  }
  // Many folders name Llama's class for a byte-level vocabulary, which that class cannot read.
  // transformers looks for this word anywhere in the file.
  const bool is_misnamed = found->family == Family::llama && knows_model_type(settings) &&
                           file.dump().find(R"("ByteLevel")") != std::string::npos;
  return is_misnamed ? plain_class : *found;
}

/// The class of a folder that has only a vocab.txt. It is BERT's if the folder leaves that open.
inline const TokenizerClass& class_for_vocab_txt(const Settings& settings) {
  if (!settings["vocab"].absent()) settings["vocab"].refuse("it would replace vocab.txt");
  const Field key = class_key(settings);
  if (!is_set(key)) return *find_class(&TokenizerClass::names, "BertTokenizer");
  const auto require_bert = [](const TokenizerClass* found, const Field& name) {
    if (found != nullptr && found->family == Family::bert) return;
    name.refuse(in_quotes(name.text()) + " needs a tokenizer.json, because retape reads a " +
                "vocab.txt only for BERT's tokenizer");
  };
  // For other model types, transformers may pass over the class that the folder names.
  const Field type = settings.model["model_type"];
  if (is_set(type)) require_bert(class_of_model(settings), type);
  const TokenizerClass* found = class_named_by(key, settings);
  require_bert(found, key);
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
    case Family::xlm_roberta:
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
    case Family::llama:
      return {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
    case Family::qwen2:
      return {{"eos_token", end}, {"unk_token", end}, {"pad_token", end}};
    default:
      return {};
  }
}

}  // namespace retape::detail::tokenizing
