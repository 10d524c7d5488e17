// The tokenizer, checked against the model that reads its ids.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <string>
#include <vector>

#include "flags.hpp"
#include "sentence_settings.hpp"

namespace trainer {

struct Vocabulary : TokenizerFolder {
  /// A preset's `config` takes its size and its padding token from the tokenizer.
  Vocabulary(rt::models::BertConfig& config, const BertOptions& own, const Options& options)
      : TokenizerFolder(own, options),
        type_vocab_size_(config.type_vocab_size),
        has_types_(!config.is_distilbert()) {
    if (!model_is_folder(options)) {
      config.vocab_size = tokenizer().vocab_size();
      config.pad_token_id = tokenizer().pad_id().value_or(config.pad_token_id.value_or(0));
    }
    require_fit(config.vocab_size);
    pad_on_the_right(options, true);
    const Index pad_id = config.pad_token_id.value_or(0);
    const Index limit = config.max_length();
    Index usual = source.max_length(limit);
    if (own.embeds()) {
      const SentenceSettings sentences(options.model);
      sentences.require_whole_embeddings(config.hidden_size);
      if (sentences.do_lower_case) lower_case_first();
      if (!sentences.max_seq_length.is_null())
        usual = stated_length(sentences.max_seq_length, limit);
      prompt_ = sentences.prompt;
    }
    max_length = chosen_length(own, own.task == "mlm" ? std::min<Index>(usual, 128) : usual, limit);
    require_room(false);
    std::vector<std::string> inputs{"input_ids", "token_type_ids", "attention_mask"};
    if (!has_types_ || !source.gives("token_type_ids")) std::erase(inputs, "token_type_ids");
    // mlm's samples are no limit on the texts of a later task.
    export_for(inputs, pad_id, own.task == "mlm" ? std::max(usual, max_length) : max_length);
  }

  /// Refuses a length or a model that cannot hold a single text, or a `pair`.
  void require_room(bool pair) const {
    const Index special = tokenizer().num_special_tokens(pair);
    rt::require(max_length > special + (pair ? 1 : 0), "--max-length", max_length,
                " leaves no room for text beside ", special, " special tokens");
    for (const Index type :
         (pair ? tokenizer().encode_pair("a", "a") : tokenizer().encode("a")).type_ids) {
      rt::require(!has_types_ || type < type_vocab_size_, "--model", "its type_vocab_size is ",
                  type_vocab_size_, ", but the tokenizer gives ",
                  pair ? "a pair of texts" : "a text", " the token type ", type,
                  ". To give every token the type 0, set ",
                  R"(model_input_names to ["input_ids", "attention_mask"] in )",
                  (folder / "tokenizer_config.json").string());
    }
  }

  rt::data::Encoding encode(const std::string& text) const {
    return known(tokenizer().encode(prompt_ + text, {.max_length = max_length}));
  }

  rt::data::Encoding encode(const std::string& first, const std::string& second) const {
    return known(tokenizer().encode_pair(first, second, {.max_length = max_length}));
  }

  Index max_length = 0;

 private:
  /// Changes the normalizer as sentence-transformers does. The export has the new one, so that
  /// transformers alone gives the same ids.
  void lower_case_first() {
    nlohmann::json steps = nlohmann::json::array({{{"type", "Lowercase"}}});
    for (const nlohmann::json& step : source.normalizers()) {
      const auto type = step.at("type").get<std::string>();
      if (type == "Lowercase") return;
      const bool lowers = step.value("lowercase", nlohmann::json()) != false;
      if (type == "BertNormalizer" && lowers && steps.size() == 1) return;
      steps.push_back(step);
    }
    source.set_section("normalizer", {{"type", "Sequence"}, {"normalizers", steps}});
  }

  Index type_vocab_size_;
  bool has_types_;
  std::string prompt_;
};

}  // namespace trainer
