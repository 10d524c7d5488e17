// The "pre_tokenizer" section: cuts a text into words, which no token crosses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/metaspace.hpp"
#include "retape/data/tokenizer/pattern.hpp"
#include "retape/data/tokenizer/replace.hpp"
#include "retape/data/tokenizer/unicode.hpp"
#include "retape/data/tokenizer/utf8.hpp"

namespace retape::detail::tokenizing {

/// Takes a word, which is never empty and lives only during the call.
using WordSink = std::function<void(std::string_view)>;

/// Where the word that starts at `start` ends.
using WordEnd = std::size_t (*)(std::string_view text, std::size_t start);

inline std::size_t end_of_bert_word(std::string_view text, std::size_t at) {
  if (is_bert_punctuation(next_char(text, at))) return at;
  return skip_while(text, at, [](UChar32 c) { return !is_space(c) && !is_bert_punctuation(c); });
}

/// \w+|[^\w\s]+
inline std::size_t end_of_word_or_symbols(std::string_view text, std::size_t at) {
  const bool word = is_word_char(next_char(text, at));
  return skip_while(text, at, [=](UChar32 c) { return is_word_char(c) == word && !is_space(c); });
}

inline std::size_t next_space(std::string_view text, std::size_t at) {
  return skip_while(text, at, [](UChar32 c) { return !is_space(c); });
}

/// 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
inline std::size_t end_of_gpt2_word(std::string_view text, std::size_t start) {
  if (text[start] == '\'') {
    for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
      if (text.substr(start).starts_with(ending)) return start + ending.size();
    }
  }
  enum Kind { letter, number, space, other };
  const auto kind_of = [](UChar32 c) {
    if (is_letter(c)) return letter;
    if (is_space(c)) return space;
    return is_number(c) ? number : other;
  };
  std::size_t at = start + (text[start] == ' ' && start + 1 < text.size() ? 1 : 0);
  const Kind kind = kind_of(next_char(text, at));
  const std::size_t end = skip_while(text, at, [&](UChar32 c) { return kind_of(c) == kind; });
  if (kind != space || end == text.size()) return end;
  const std::size_t last = previous_start(text, end);  // is left for the next word
  return last > start ? last : end;
}

inline std::size_t end_of_digits_or_others(std::string_view text, std::size_t at) {
  const bool digits = is_digit(next_char(text, at));
  return skip_while(text, at, [=](UChar32 c) { return is_digit(c) == digits; });
}

class PreTokenizer {
 public:
  PreTokenizer(const Field& section, bool follows_normalizer) {
    std::set<std::string> types;
    for (const Field& step : section.steps("pretokenizers")) {
      const std::string& type = step["type"].text();
      // Each of these could double the text.
      if (!types.insert(type).second && (type == "ByteLevel" || type == "Metaspace")) {
        step.refuse("a second " + type + " is not supported");
      }
      if (type == "Metaspace") {
        add_metaspace(step, follows_normalizer);
      } else {
        steps_.push_back(read_step(step));
      }
    }
  }

  /// `part` lies between added tokens, and `opens_text` says that nothing comes before it.
  void operator()(std::string_view part, bool opens_text, const WordSink& sink) const {
    if (!opens_text || !opening_step_) return run(0, part, sink);
    opening_step_(part, [&](std::string_view word) { run(1, word, sink); });
  }

 private:
  using Step = std::function<void(std::string_view, const WordSink&)>;

  void run(std::size_t step, std::string_view text, const WordSink& sink) const {
    if (step == steps_.size()) return sink(text);
    if (step + 1 == steps_.size()) return steps_[step](text, sink);
    steps_[step](text, [&](std::string_view word) { run(step + 1, word, sink); });
  }

  static Step read_step(const Field& step) {
    const std::string& type = step["type"].text();
    if (type == "BertPreTokenizer") return dropping_spaces(step, end_of_bert_word);
    if (type == "Whitespace") return dropping_spaces(step, end_of_word_or_symbols);
    if (type == "WhitespaceSplit") return dropping_spaces(step, next_space);
    if (type == "Split") return split(step);
    if (type == "Digits") return digits(step);
    if (type == "ByteLevel") return byte_level(step);
    step.refuse_type(type,
                     "BertPreTokenizer, Whitespace, WhitespaceSplit, ByteLevel, Metaspace, Digits, "
                     "Split and Sequence");
  }

  void add_metaspace(const Field& step, bool follows_normalizer) {
    const Metaspace options(step);
    if (options.prepend == Metaspace::Prepend::first) {
      // The package traces each word back to its place in the raw text, which retape does not keep.
      if (follows_normalizer || !steps_.empty()) {
        step["prepend_scheme"].refuse(
            R"("first" is not supported after a normalizer or another pre-tokenizer)");
      }
      opening_step_ = metaspace(options, true);
    }
    steps_.push_back(metaspace(options, options.prepend == Metaspace::Prepend::always));
  }

  static Step metaspace(const Metaspace& options, bool prepends) {
    return [options, prepends](std::string_view text, const WordSink& sink) {
      const std::string& mark = options.mark;
      std::string marked(text);
      replace_all(marked, " ", mark);
      if (prepends && !marked.starts_with(mark)) marked.insert(0, mark);
      check_growth("Metaspace", text.size(), marked.size());
      for (std::string_view rest = marked; !rest.empty();) {
        const std::string_view word = options.splits ? rest.substr(0, rest.find(mark, 1)) : rest;
        sink(word);
        rest.remove_prefix(word.size());
      }
    };
  }

  static Step digits(const Field& step) {
    step.allow_options({"individual_digits"});
    const bool singly = step["individual_digits"].flag_or(false);
    return [=](std::string_view text, const WordSink& sink) {
      for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
        const bool is_whole = is_digit(next_char(text, end)) && singly;
        if (!is_whole) end = end_of_digits_or_others(text, at);
        sink(text.substr(at, end - at));
      }
    };
  }

  static Step dropping_spaces(const Field& step, WordEnd end_of_word) {
    step.allow_options({});
    return [=](std::string_view text, const WordSink& sink) {
      for (std::size_t at = skip_while(text, 0, is_space); at < text.size();) {
        const std::size_t end = end_of_word(text, at);
        sink(text.substr(at, end - at));
        at = skip_while(text, end, is_space);
      }
    };
  }

  static Step byte_level(const Field& step) {
    step.allow_options({"add_prefix_space", "trim_offsets", "use_regex"});
    const bool prefix_space = step["add_prefix_space"].flag_or(true);
    const bool cuts = step["use_regex"].flag_or(true);
    return [=](std::string_view text, const WordSink& sink) {
      std::string prefixed;
      if (prefix_space && text[0] != ' ') text = prefixed.append(" ").append(text);
      std::string word;
      for (std::size_t at = 0; at < text.size(); word.clear()) {
        for (const auto end = cuts ? end_of_gpt2_word(text, at) : text.size(); at < end; ++at) {
          append_char(word, byte_alphabet.letter[static_cast<std::uint8_t>(text[at])]);
        }
        sink(word);
      }
    };
  }

  /// Whether a part stays in one word with the part before it.
  using Joins = bool (*)(bool after_delimiter, bool is_delimiter);

  static Joins read_behavior(const Field& field) {
    const std::string& name = field.text();
    if (name == "Removed" || name == "Isolated") return [](bool, bool) { return false; };
    if (name == "MergedWithPrevious") return [](bool after, bool is) { return is && !after; };
    if (name == "MergedWithNext") return [](bool after, bool is) { return after && !is; };
    if (name == "Contiguous") return [](bool after, bool is) { return after == is; };
    field.refuse_type(name, "Removed, Isolated, MergedWithPrevious, MergedWithNext and Contiguous");
  }

  static Step split(const Field& step) {
    step.allow_options({"pattern", "behavior", "invert"});
    const Joins joins = read_behavior(step["behavior"]);
    const bool removes = step["behavior"].text() == "Removed";
    const bool invert = step["invert"].flag_or(false);
    return [=, pattern = Pattern(step["pattern"])](std::string_view text, const WordSink& sink) {
      std::string_view word = text.substr(0, 0);
      bool after_delimiter = false;
      pattern.partition(text, [&](std::string_view part, bool matches) {
        const bool is_delimiter = matches != invert;
        if (joins(after_delimiter, is_delimiter)) {
          word = {word.data(), word.size() + part.size()};
        } else {
          if (!word.empty()) sink(word);
          word = removes && is_delimiter ? std::string_view() : part;
        }
        after_delimiter = is_delimiter;
      });
      if (!word.empty()) sink(word);
    };
  }

  std::vector<Step> steps_;
  Step opening_step_;  ///< if set, replaces the first step for the part that opens a text
};

}  // namespace retape::detail::tokenizing
