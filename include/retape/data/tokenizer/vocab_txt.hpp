// Reads BERT's vocab.txt, in which a token's id is the number of its line, counted from 0.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "retape/core/error.hpp"
#include "retape/data/json.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/unicode.hpp"
#include "retape/data/tokenizer/utf8.hpp"

namespace retape::detail::tokenizing {

/// Half of the limit on JSON values, so that the exported tokenizer.json can be read again.
inline constexpr std::size_t max_vocab_lines = max_json_values / 2;

/// Returns a tokenizer.json with only the vocabulary, for BERT's class to complete. TextFile would
/// change the ids, because the tokenizers package ends lines only at LF and keeps byte-order marks.
inline nlohmann::json read_vocab_txt(const std::filesystem::path& path) {
  const std::string name = path.string();
  const std::string bytes = read_bounded(path, "Tokenizer");
  require(!bytes.empty(), "Tokenizer", name, ": the file is empty");
  nlohmann::json vocab = nlohmann::json::object();
  std::string_view rest = bytes;
  for (std::size_t id = 0; !rest.empty(); ++id) {
    require(id < max_vocab_lines, "Tokenizer", name, ": it has more than ", max_vocab_lines,
            " lines");
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    require(line.size() <= max_string_bytes, "Tokenizer", name, ": line ", id + 1, ": its ",
            line.size(), " bytes exceed the limit of ", max_string_bytes);
    require(valid_bytes(line) == line.size(), "Tokenizer", name, ": line ", id + 1,
            ": it is not valid UTF-8");
    // As in the package, a token that is listed twice has the id of its last line.
    vocab[std::string(line.substr(0, trailing_space(line)))] = id;
  }
  return {{"version", "1.0"},
          {"truncation", nullptr},
          {"padding", nullptr},
          {"added_tokens", nlohmann::json::array()},
          {"model", {{"type", "WordPiece"}, {"vocab", std::move(vocab)}}}};
}

}  // namespace retape::detail::tokenizing
