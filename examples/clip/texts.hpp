// Captions and prompts as CLIP's tokens.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <retape/data/text_file.hpp>

#include "flags.hpp"

namespace trainer {

struct ClipTexts : TokenizerFolder {
  /// A `config` without weights takes its end token from the tokenizer, and a preset its size too.
  ClipTexts(rt::models::ClipConfig& config, const ClipOptions& own, const Options& options)
      : TokenizerFolder(own, options) {
    rt::models::ClipTextConfig& text = config.text_config;
    if (!model_is_folder(options)) text.vocab_size = tokenizer().vocab_size();
    require_fit(text.vocab_size);
    pad_on_the_right(options, false);
    const std::vector<Index> word = tokenizer().encode("a").ids;
    rt::require(word.size() > 1 && tokenizer().is_special(word.back()), folder.string(),
                "its tokenizer puts no end token after a text, which is where CLIP reads it");
    const Index end = word.back();
    constexpr Index legacy = rt::models::ClipTextConfig::legacy_eos_token_id;
    rt::require(end != legacy, folder.string(), "its end token has the id 2, which transformers' ",
                "CLIP takes for a text's highest id; use another tokenizer");
    nlohmann::json keys = source_keys(config)["text_config"];
    const bool is_highest = keys["eos_token_id"] == legacy && end == tokenizer().vocab_size() - 1;
    rt::require(!model_has_weights(options) || end == text.eos_token_id || is_highest,
                folder.string(), "its tokenizer ends a text with token ", end,
                ", but the model's eos_token_id is ", text.eos_token_id);
    text.eos_token_id = end;
    const Index pad = tokenizer().pad_id().value_or(end);
    if (!model_is_folder(options)) {
      set_source_key(config, "text_config",
                     {{"bos_token_id", word.front()}, {"pad_token_id", pad}});
    }

    const Index limit = text.max_position_embeddings;
    max_length = chosen_length(own, source.max_length(limit), limit);
    rt::require(max_length > tokenizer().num_special_tokens(), "--max-length", max_length,
                " leaves no room for text beside the special tokens");
    export_for({"input_ids", "attention_mask"}, pad, max_length);
    if (!own.class_names.empty()) read_classes(own);
  }

  /// CLIP's unknown token is its end token, where the model would stop reading.
  std::vector<Index> encode(const std::string& text) const {
    std::vector<Index> ids = known(tokenizer().encode(text, {.max_length = max_length})).ids;
    ids.erase(std::remove(ids.begin(), ids.end() - 1, ids.back()), ids.end() - 1);
    return ids;
  }

  Index max_length = 0;
  std::vector<std::string> class_names;
  std::vector<std::vector<std::vector<Index>>> class_prompts;

 private:
  void read_classes(const ClipOptions& own) {
    std::vector<std::string> prompts = own.prompts;
    if (prompts.empty()) prompts = {"a photo of a {}."};
    for (const std::string& name : rt::data::read_lines(own.class_names)) {
      class_names.emplace_back(rt::data::trim(name));
      auto& encoded = class_prompts.emplace_back();
      for (std::string prompt : prompts) {
        const std::size_t gap = prompt.find("{}");
        rt::require(gap != std::string::npos, "--prompt", "'", prompt, "' has no {} for the class");
        encoded.push_back(encode(prompt.replace(gap, 2, rt::data::trim(name))));
      }
    }
  }
};

}  // namespace trainer
