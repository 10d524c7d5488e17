// The tokenizer, checked against the model that reads its ids.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>

#include "flags.hpp"

namespace trainer {

struct Vocabulary : TokenizerFolder {
  /// A preset's `config` takes its size and its padding token from the tokenizer.
  Vocabulary(rt::models::BertConfig& config, const BertOptions& own, const Options& options)
      : TokenizerFolder(own, options) {
    if (!model_is_folder(options)) {
      config.vocab_size = tokenizer.vocab_size();
      config.pad_token_id = tokenizer.pad_id().value_or(config.pad_token_id.value_or(0));
    }
    require_fit(config.vocab_size);
    pad_id = config.pad_token_id.value_or(0);
    const Index limit = config.max_length();
    const Index usual = stated_length(settings, "model_max_length", limit);
    max_length = chosen_length(own, default_length(usual, own, options), limit);
    require_room(false);
    // mlm's samples are no limit on the texts of a later task.
    export_for({"input_ids", "token_type_ids", "attention_mask"}, pad_id,
               own.task == "mlm" ? std::max(usual, max_length) : max_length);
  }

  void require_room(bool pair) const {
    const Index special = tokenizer.num_special_tokens(pair);
    rt::require(max_length > special + (pair ? 1 : 0), "--max-length", max_length,
                " leaves no room for text beside ", special, " special tokens");
  }

  Index pad_id = 0;
  Index max_length = 0;

 private:
  static Index default_length(Index usual, const BertOptions& own, const Options& options) {
    if (own.task == "mlm") return std::min<Index>(usual, 128);
    if (own.task == "classify") return usual;
    const auto path = std::filesystem::path(options.model) / "sentence_bert_config.json";
    return stated_length(json_if_there(path), "max_seq_length", usual);
  }
};

}  // namespace trainer
