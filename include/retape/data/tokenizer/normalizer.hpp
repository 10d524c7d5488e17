// The "normalizer" section: rewrites a text before it is cut into words.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/precompiled.hpp"
#include "retape/data/tokenizer/replace.hpp"
#include "retape/data/tokenizer/unicode.hpp"
#include "retape/data/tokenizer/utf8.hpp"

namespace retape::detail::tokenizing {

/// Replaces each character by what `write(result, character)` appends.
inline void rewrite_chars(std::string& text, auto write) {
  std::string result;
  result.reserve(text.size());
  for (std::size_t at = 0; at < text.size();) write(result, next_char(text, at));
  text = std::move(result);
}

inline void remove_marks(std::string& text, bool (*test)(UChar32)) {
  if (is_ascii(text)) return;
  rewrite_chars(text, [&](std::string& result, UChar32 c) {
    if (!test(c)) append_char(result, c);
  });
}

/// Lowers the case character by character, so a final sigma gets no special form.
inline void make_lower_case(std::string& text) {
  rewrite_chars(text, [](std::string& result, UChar32 c) {
    append_char(result, lower_case(c));
    if (c == 0x130) append_char(result, 0x307);  // the dot of a Turkish capital I
  });
}

class Normalizer {
 public:
  explicit Normalizer(const Field& section) {
    for (const Field& step : section.steps("normalizers")) add(step);
  }

  std::string operator()(std::string_view text) const {
    std::string result(text);
    for (const auto& step : steps_) {
      step(result);
      check_growth("normalizing", text.size(), result.size());
    }
    return result;
  }

  bool empty() const { return steps_.empty(); }

 private:
  using Step = std::function<void(std::string&)>;

  void add(const Field& step) {
    const std::string& type = step["type"].text();
    if (type == "BertNormalizer") return add_bert(step);
    if (type == "Replace") return steps_.push_back(replace_step(step, "normalizing"));
    if (type == "Prepend") return add_prepend(step);
    if (type == "Precompiled") return steps_.push_back(Precompiled(step));
    if (type == "Strip") return add_strip(step);
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      steps_.emplace_back(NormalForm(type[2] == 'K', type.back() == 'C'));
    } else if (type == "Lowercase") {
      steps_.emplace_back(&make_lower_case);
    } else if (type == "StripAccents") {
      steps_.emplace_back([](std::string& text) { remove_marks(text, is_mark); });
    } else {
      step.refuse_type(type,
                       "BertNormalizer, NFC, NFD, NFKC, NFKD, Lowercase, StripAccents, Strip, "
                       "Replace, Prepend, Precompiled and Sequence");
    }
    step.allow_options({});
  }

  void add_bert(const Field& step) {
    step.allow_options({"clean_text", "handle_chinese_chars", "strip_accents", "lowercase"});
    const bool clean = step["clean_text"].flag_or(true);
    const bool space_ideographs = step["handle_chinese_chars"].flag_or(true);
    const bool lower = step["lowercase"].flag_or(true);
    steps_.emplace_back([=](std::string& text) {
      rewrite_chars(text, [=](std::string& result, UChar32 c) {
        if (clean && is_bert_control(c)) return;
        const bool spaced = space_ideographs && is_bert_ideograph(c);
        if (spaced) result += ' ';
        append_char(result, clean && is_space(c) ? ' ' : c);
        if (spaced) result += ' ';
      });
    });
    if (step["strip_accents"].flag_or(lower)) {
      steps_.emplace_back([decompose = NormalForm(false, false)](std::string& text) {
        decompose(text);
        remove_marks(text, is_bert_accent);
      });
    }
    if (lower) steps_.emplace_back(&make_lower_case);
  }

  void add_prepend(const Field& step) {
    step.allow_options({"prepend"});
    steps_.emplace_back([prefix = step["prepend"].text()](std::string& text) {
      if (!text.empty()) text.insert(0, prefix);
    });
  }

  void add_strip(const Field& step) {
    step.allow_options({"strip_left", "strip_right"});
    const bool left = step["strip_left"].flag_or(true);
    const bool right = step["strip_right"].flag_or(true);
    steps_.emplace_back([=](std::string& text) {
      if (right) text.resize(trailing_space(text));
      if (left) text.erase(0, skip_while(text, 0, is_space));
    });
  }

  std::vector<Step> steps_;
};

}  // namespace retape::detail::tokenizing
