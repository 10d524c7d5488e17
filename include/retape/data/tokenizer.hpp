// Hugging Face's tokenizer.json, for WordPiece and BPE. Needs ICU and nlohmann-json.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/tokenizer/folder.hpp"
#include "retape/data/tokenizer/pipeline.hpp"

namespace retape::data {

/// Token ids, and the token type of each. The types are 0 where transformers gives the model none.
struct Encoding {
  std::vector<Index> ids, type_ids;
  Index truncated = 0;  ///< how many tokens were cut off
};

struct EncodeOptions {
  std::optional<Index> max_length{};  ///< counts the special tokens, which are never cut off
  bool add_special_tokens = true;
};

/// Gives the ids that transformers' AutoTokenizer gives for the same folder. Copies share one
/// unchanging state, so any number of threads may use it.
class Tokenizer {
 public:
  /// `path` is a folder with a tokenizer.json, or that file. A file of another name is read alone.
  explicit Tokenizer(const std::filesystem::path& path)
      : Tokenizer(detail::tokenizing::FolderTokenizer(path)) {}

  explicit Tokenizer(const detail::tokenizing::FolderTokenizer& folder)
      : pipeline_(std::make_shared<const detail::tokenizing::Pipeline>(folder.root(), folder)) {}

  Encoding encode(std::string_view text, const EncodeOptions& options = {}) const {
    return assemble(pipeline_->tokenize(text, "the text"), {}, false, options);
  }

  /// Truncation takes from the longer text first.
  Encoding encode_pair(std::string_view first, std::string_view second,
                       const EncodeOptions& options = {}) const {
    const std::vector<Index> first_ids = pipeline_->tokenize(first, "the first text");
    return assemble(first_ids, pipeline_->tokenize(second, "the second text"), true, options);
  }

  /// Puts the special tokens of a single text around `ids`.
  Encoding add_special_tokens(std::span<const Index> ids) const {
    return assemble(ids, {}, false, {});
  }

  Index num_special_tokens(bool pair = false) const {
    return pipeline_->post_processor.special_count(pair);
  }

  /// Passes over ids without a token: a model's table may be larger than its vocabulary.
  std::string decode(std::span<const Index> ids, bool skip_special_tokens = true) const {
    std::vector<std::string_view> tokens;
    for (const Index id : ids) {
      require(id >= 0, "Tokenizer", "cannot decode the negative id ", id);
      const std::string* token = pipeline_->spelling(id);
      if (token != nullptr && !(skip_special_tokens && is_special(id))) tokens.emplace_back(*token);
    }
    return pipeline_->decoder(tokens);
  }

  /// The highest id + 1, added tokens included.
  Index vocab_size() const { return pipeline_->vocab_size(); }

  std::optional<Index> token_to_id(std::string_view token) const { return pipeline_->find(token); }

  std::optional<std::string> id_to_token(Index id) const {
    const std::string* token = pipeline_->token(id);
    return token == nullptr ? std::nullopt : std::optional(*token);
  }

  /// Whether it is an added token that the file marks as special.
  bool is_special(Index id) const {
    const std::vector<Index>& special = pipeline_->added.special_ids;
    return std::binary_search(special.begin(), special.end(), id);
  }

  /// Those of transformers. Where it has none, the usual names count: [PAD] or <pad>, and so on.
  std::optional<Index> pad_id() const { return pipeline_->pad_id; }
  std::optional<Index> mask_id() const { return pipeline_->mask_id; }
  std::optional<Index> unk_id() const { return pipeline_->unk_id; }

 private:
  using Ids = std::span<const Index>;

  /// The shorter text keeps up to half of the room; of two equals, that is the first.
  void truncate(Ids& first, Ids& second, std::size_t room) const {
    if (first.size() + second.size() <= room) return;
    Ids& shorter = first.size() <= second.size() ? first : second;
    Ids& longer = &shorter == &first ? second : first;
    const auto keep = [&](Ids& ids, std::size_t count) {
      ids = pipeline_->truncates_left ? ids.last(count) : ids.first(count);
    };
    keep(shorter, std::min(shorter.size(), room / 2));
    keep(longer, room - shorter.size());
  }

  Encoding assemble(Ids first, Ids second, bool pair, const EncodeOptions& options) const {
    const Index specials = options.add_special_tokens ? num_special_tokens(pair) : 0;
    const Index whole = std::ssize(first) + std::ssize(second) + specials;
    const Index length = std::min(whole, options.max_length.value_or(whole));
    require(length >= specials, "Tokenizer", "max_length is ", length, ", but there are ", specials,
            " special tokens");
    truncate(first, second, length - specials);

    using detail::tokenizing::Slot;
    Encoding encoding;
    encoding.truncated = whole - length;
    encoding.ids.reserve(length);
    encoding.type_ids.reserve(length);
    for (const Slot slot : pipeline_->post_processor.slots(pair)) {
      if (slot.content == Slot::first_text || slot.content == Slot::second_text) {
        const Ids text = slot.content == Slot::first_text ? first : second;
        encoding.ids.insert(encoding.ids.end(), text.begin(), text.end());
      } else if (options.add_special_tokens) {
        encoding.ids.push_back(slot.content);
      }
      encoding.type_ids.resize(encoding.ids.size(), pipeline_->gives_type_ids ? slot.type_id : 0);
    }
    return encoding;
  }

  std::shared_ptr<const detail::tokenizing::Pipeline> pipeline_;
};

}  // namespace retape::data
