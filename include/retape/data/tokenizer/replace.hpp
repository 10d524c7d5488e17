// The step Replace, which normalizers and decoders share, and the bound on a text's growth.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "retape/core/error.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/pattern.hpp"
#include "retape/data/tokenizer/utf8.hpp"

namespace retape::detail::tokenizing {

/// NFKD makes a character at most 11 times as long, but a chain of Replace steps has no bound.
inline constexpr std::size_t max_growth = 32;

/// `activity` is what the error blames, such as "normalizing".
inline void check_growth(const char* activity, std::size_t before, std::size_t after) {
  require(after <= max_text_bytes, "Tokenizer", activity, " makes the text longer than ",
          max_text_bytes, " bytes");
  require(after <= max_growth * before, "Tokenizer", activity, " makes a text more than ",
          max_growth, " times as long");
}

inline auto replace_step(const Field& step, const char* activity) {
  step.allow_options({"pattern", "content"});
  return [activity, pattern = Pattern(step["pattern"]),
          content = step["content"].text()](std::string& text) {
    std::string result;
    pattern.partition(text, [&](std::string_view part, bool matches) {
      result += matches ? std::string_view(content) : part;
      check_growth(activity, text.size(), result.size());
    });
    text = std::move(result);
  };
}

}  // namespace retape::detail::tokenizing
