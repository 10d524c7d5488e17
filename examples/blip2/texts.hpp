// A prompt and captions as the language model's tokens.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <retape/data/text_file.hpp>
#include <retape/models/blip2/model.hpp>

#include "flags.hpp"

namespace trainer {

struct Blip2Texts : TokenizerFolder {
  /// `config` gets its language model: from --language-model, or a preset's from the tokenizer.
  Blip2Texts(rt::models::Blip2Config& config, const Blip2Options& own, const Options& options)
      : TokenizerFolder({own.tokenizer.empty() ? own.language_model : own.tokenizer}, options) {
    rt::models::OptConfig& text = config.text_config;
    if (!own.language_model.empty()) {
      rt::require(!model_has_weights(options), "--language-model", options.model,
                  " has a language model of its own");
      text = rt::io::read_opt_config(own.language_model);
    } else if (!model_is_folder(options)) {
      adopt_tokens(text);
    }
    require_fit(text.vocab_size);
    // transformers gives the model a prompt as the tokenizer marks it, so the export's tokenizer
    // must add the start token and nothing else.
    if (tokenizer().id_to_token(text.bos_token_id)) source.start_texts_with(text.bos_token_id);
    end = text.eos_token_id;
    const nlohmann::json stored = source_keys(config)["caption_prompt"];
    const std::string opening(
        rt::data::trim(own.prompt.value_or(stored.is_string() ? stored.get<std::string>() : "")));
    prompt = words(opening);
    set_source_key(config, "caption_prompt",
                   opening.empty() ? nlohmann::json() : nlohmann::json(opening));
    prompt.insert(prompt.begin(), text.bos_token_id);
    const Index room = text.max_position_embeddings - config.num_query_tokens - std::ssize(prompt);
    rt::require(room > 0, "--prompt", "with the queries, it leaves a caption none of the model's ",
                text.max_position_embeddings, " positions");
    max_length = chosen_length(own, 32, room);

    // transformers' processor adds this token if the tokenizer lacks it.
    const Index placeholder = tokenizer().token_to_id("<image>").value_or(tokenizer().vocab_size());
    // With another id in the config, transformers would leave the image out.
    if (placeholder < text.vocab_size) config.image_token_index = placeholder;
    export_for({"input_ids", "attention_mask"}, tokenizer().pad_id().value_or(end),
               text.max_position_embeddings);
    const nlohmann::json processor{{"processor_class", "Blip2Processor"},
                                   {"num_query_tokens", config.num_query_tokens}};
    files["processor_config.json"] = processor.dump(2) + '\n';
    const auto generation =
        read_if_there(std::filesystem::path(options.model) / "generation_config.json");
    if (generation) files["generation_config.json"] = *generation;
  }

  /// With the end token, unless it was cut off.
  std::vector<Index> caption(const std::string& text) const {
    std::vector<Index> ids = words((prompt.size() > 1 ? " " : "") + text);
    ids.push_back(end);
    if (std::ssize(ids) > max_length) ids.resize(max_length);
    return ids;
  }

  std::vector<Index> prompt;  ///< from the start token on
  Index end = 0;
  Index max_length = 0;

 private:
  std::vector<Index> words(const std::string& text) const {
    return known(tokenizer().encode(text, {.add_special_tokens = false})).ids;
  }

  void adopt_tokens(rt::models::OptConfig& text) const {
    std::vector<Index> marks = tokenizer().encode("").ids;
    if (const auto only = tokenizer().token_to_id("<|endoftext|>"); only && marks.empty())
      marks = {*only};
    rt::require(!marks.empty(), folder.string(),
                "its tokenizer has no token to start or end a text");
    text.bos_token_id = marks.front();
    text.eos_token_id = marks.back();
    text.pad_token_id = tokenizer().vocab_size();  // its row stays zero, so it is the placeholder's
    text.vocab_size = tokenizer().vocab_size() + 1;
  }
};

}  // namespace trainer
