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

#include "retape/data/tokenizer.hpp"
#include "retape/data/tokenizer/folder.hpp"
#include "retape/data/tokenizer/pipeline.hpp"

namespace retape::data {

RETAPE_INLINE Tokenizer::Tokenizer(const std::filesystem::path& path)
    : Tokenizer(detail::tokenizing::FolderTokenizer(path)) {}

RETAPE_INLINE Tokenizer::Tokenizer(const detail::tokenizing::FolderTokenizer& folder)
    : pipeline_(std::make_shared<const detail::tokenizing::Pipeline>(folder.root(), folder)) {}

RETAPE_INLINE Encoding Tokenizer::encode(std::string_view text,
                                         const EncodeOptions& options) const {
  return assemble(pipeline_->tokenize(text, "the text"), {}, false, options);
}

RETAPE_INLINE Encoding Tokenizer::encode_pair(std::string_view first, std::string_view second,
                                              const EncodeOptions& options) const {
  const std::vector<Index> first_ids = pipeline_->tokenize(first, "the first text");
  return assemble(first_ids, pipeline_->tokenize(second, "the second text"), true, options);
}

RETAPE_INLINE Encoding Tokenizer::add_special_tokens(std::span<const Index> ids) const {
  return assemble(ids, {}, false, {});
}

RETAPE_INLINE Index Tokenizer::num_special_tokens(bool pair) const {
  return pipeline_->post_processor.special_count(pair);
}

RETAPE_INLINE std::string Tokenizer::decode(std::span<const Index> ids,
                                            bool skip_special_tokens) const {
  std::vector<std::string_view> tokens;
  for (const Index id : ids) {
    require(id >= 0, "Tokenizer", "cannot decode the negative id ", id);
    const std::string* token = pipeline_->spelling(id);
    if (token != nullptr && !(skip_special_tokens && is_special(id))) tokens.emplace_back(*token);
  }
  return pipeline_->decoder(tokens);
}

RETAPE_INLINE Index Tokenizer::vocab_size() const { return pipeline_->vocab_size(); }

RETAPE_INLINE std::optional<Index> Tokenizer::token_to_id(std::string_view token) const {
  return pipeline_->find(token);
}

RETAPE_INLINE std::optional<std::string> Tokenizer::id_to_token(Index id) const {
  const std::string* token = pipeline_->token(id);
  return token == nullptr ? std::nullopt : std::optional(*token);
}

RETAPE_INLINE bool Tokenizer::is_special(Index id) const {
  const std::vector<Index>& special = pipeline_->added.special_ids;
  return std::binary_search(special.begin(), special.end(), id);
}

RETAPE_INLINE std::optional<Index> Tokenizer::pad_id() const { return pipeline_->pad_id; }

RETAPE_INLINE std::optional<Index> Tokenizer::mask_id() const { return pipeline_->mask_id; }

RETAPE_INLINE std::optional<Index> Tokenizer::unk_id() const { return pipeline_->unk_id; }

RETAPE_INLINE std::optional<Index> Tokenizer::bos_id() const { return pipeline_->bos_id; }

RETAPE_INLINE std::optional<Index> Tokenizer::eos_id() const { return pipeline_->eos_id; }

RETAPE_INLINE void Tokenizer::truncate(Ids& first, Ids& second, std::size_t room) const {
  if (first.size() + second.size() <= room) return;
  Ids& shorter = first.size() <= second.size() ? first : second;
  Ids& longer = &shorter == &first ? second : first;
  const auto keep = [&](Ids& ids, std::size_t count) {
    ids = pipeline_->truncates_left ? ids.last(count) : ids.first(count);
  };
  keep(shorter, std::min(shorter.size(), room / 2));
  keep(longer, room - shorter.size());
}

RETAPE_INLINE Encoding Tokenizer::assemble(Ids first, Ids second, bool pair,
                                           const EncodeOptions& options) const {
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

}  // namespace retape::data
