// The normalizer Precompiled, which applies SentencePiece's table of replacements.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "retape/data/tokenizer/charsmap.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/graphemes.hpp"
#include "retape/data/tokenizer/replace.hpp"
#include "retape/data/tokenizer/utf8.hpp"

namespace retape::detail::tokenizing {

/// It follows the tokenizers package, not SentencePiece. A grapheme cluster of fewer than 6 bytes
/// is replaced whole if any key starts it, which can drop its marks. All other text is replaced
/// character by character.
class Precompiled {
 public:
  explicit Precompiled(const Field& step) : map_(step["precompiled_charsmap"]) {
    step.allow_options({"precompiled_charsmap"});
  }

  void operator()(std::string& text) const {
    std::string result;
    result.reserve(text.size());
    const auto replaces = [&](std::string_view part) {
      const std::optional<std::string_view> replacement = map_.find(part);
      if (!replacement) return false;
      result += *replacement;
      check_growth("normalizing", text.size(), result.size());
      return true;
    };
    for_each_grapheme(text, [&](std::string_view cluster) {
      if (cluster.size() < 6 && replaces(cluster)) return;
      for (std::size_t at = 0, end = 0; at < cluster.size(); at = end) {
        next_char(cluster, end);
        const std::string_view character = cluster.substr(at, end - at);
        if (!replaces(character)) result += character;
      }
    });
    text = std::move(result);
  }

 private:
  Charsmap map_;
};

}  // namespace retape::detail::tokenizing
