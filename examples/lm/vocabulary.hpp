// A decoder's tokenizer, with the tokens that end its texts.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "flags.hpp"

namespace trainer {

struct LmVocabulary : TokenizerFolder {
  using Tokens = std::vector<Index>;

  /// A preset's `config` takes its size and its end token from the tokenizer.
  LmVocabulary(auto& config, const LmOptions& own, const Options& options)
      : TokenizerFolder(own, options),
        max_positions(config.max_length()),
        max_length(chosen_length(own, 1024, max_positions)) {
    rt::require(max_length > 1, "--max-length", "a row needs 2 tokens to have one to learn");
    if (!model_is_folder(options)) {
      config.vocab_size = tokenizer().vocab_size();
      config.eos_token_id.clear();
    }
    require_fit(config.vocab_size);
    choose_end(config.eos_token_id, source_keys(config).contains("eos_token_id"));
    // An export must stop at the token that it has been taught to end with.
    if (std::ranges::count(config.eos_token_id, end) == 0) config.eos_token_id.push_back(end);
    if (!model_is_folder(options)) {
      set_source_key(config, "bos_token_id", tokenizer().bos_id().value_or(end));
    }
    files = source.exported();
    copy_generation_settings(options.model);
    if (const auto text = read_if_there(folder / "chat_template.jinja")) {
      files["chat_template.jinja"] = *text;
    }
  }

  /// The tokenizer's own encoding, but for an end token that it adds by itself. A rendered chat
  /// may bring its own start token, which then stands alone.
  Tokens encode(const std::string& text) const {
    Tokens ids = known(tokenizer().encode(text)).ids;
    if (adds_end_) ids.pop_back();
    if (adds_start_ && ids.size() > 1 && ids[0] == ids[1]) ids.erase(ids.begin());
    return ids;
  }

  Index max_positions;
  Index max_length;
  Index end = 0;
  Tokens stops;  ///< the further end tokens of generation_config.json

 private:
  void choose_end(const Tokens& of_config, bool is_stated) {
    const std::optional<Index> own = tokenizer().eos_id();
    rt::require(own || (is_stated && !of_config.empty()), folder.string(),
                "its tokenizer has no end token, so a model could not learn where a text ends; set "
                "eos_token in tokenizer_config.json");
    require_known(end = own ? *own : of_config.front());
    const Tokens word{std::max(end, tokenizer().bos_id().value_or(0)) + 1};
    const Tokens marked = tokenizer().add_special_tokens(word).ids;
    adds_start_ = marked.front() == tokenizer().bos_id() && marked.size() > 1;
    adds_end_ = marked.back() == end;
  }

  void copy_generation_settings(const std::filesystem::path& model) {
    constexpr const char* name = "generation_config.json";
    nlohmann::json settings = json_if_there(model / name);
    if (settings.empty()) return;
    nlohmann::json& ends = settings["eos_token_id"];
    for (const nlohmann::json& id : ends) {  // one number is a range of itself
      rt::require(id.is_number_unsigned(), (model / name).string(),
                  "eos_token_id must be a token's id, or a list of them");
      stops.push_back(id.get<Index>());
    }
    if (std::ranges::count(stops, end) == 0) {
      stops.push_back(end);
      ends = stops;
    }
    files[name] = settings.dump(2) + '\n';
  }

  bool adds_start_ = false;
  bool adds_end_ = false;
};

}  // namespace trainer
