// The "decoder" section: joins tokens into text.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "retape/core/error.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/unicode.hpp"
#include "retape/data/tokenizer/utf8.hpp"

namespace retape::detail::tokenizing {

inline void replace_all(std::string& text, std::string_view from, std::string_view to) {
  if (from.empty()) return;
  std::string result;
  std::size_t done = 0;
  for (auto at = text.find(from); at < text.size(); at = text.find(from, done)) {
    result.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  if (done > 0) text = std::move(result.append(text, done));
}

/// What transformers does to the text that the section gives.
struct DecodeSteps {
  bool ends_words = false;  ///< turns CLIP's "</w>" into a space
  bool cleans_up_spaces = false;
};

class Decoder {
 public:
  Decoder(const Field& section, DecodeSteps steps) : steps_(steps) {
    try {
      if (!section.absent()) read(section);
    } catch (const Error& error) {  // training needs no decoder
      refusal_ = error.what();
    }
  }

  std::string operator()(std::span<const std::string_view> tokens) const {
    if (!refusal_.empty()) throw Error(refusal_);
    std::string text;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      std::string token(tokens[i]);
      if (kind_ == Kind::byte_level) {
        token = bytes_of(token);
      } else if (kind_ == Kind::suffix) {
        replace_all(token, affix_, i + 1 < tokens.size() ? " " : "");
      } else if (i > 0 && kind_ == Kind::word_piece && token.starts_with(affix_)) {
        token.erase(0, affix_.size());
      } else if (i > 0) {
        token.insert(0, 1, ' ');
      }
      if (clean_up_) clean_up(token, true);
      text += token;
    }
    if (kind_ == Kind::byte_level) text = well_formed(text);
    if (steps_.ends_words) {
      replace_all(text, "</w>", " ");
      text.resize(trailing_space(text));
      text.erase(0, skip_while(text, 0, is_space));
    }
    if (steps_.cleans_up_spaces) clean_up(text, false);
    return text;
  }

 private:
  enum class Kind { spaces, word_piece, byte_level, suffix };

  void read(const Field& section) {
    const std::string& type = section["type"].text();
    if (type == "WordPiece") {
      section.allow_options({"prefix", "cleanup"});
      kind_ = Kind::word_piece;
      affix_ = section["prefix"].text_or("##");
      clean_up_ = section["cleanup"].flag_or(true);
    } else if (type == "ByteLevel") {
      section.allow_options({"add_prefix_space", "trim_offsets", "use_regex"});
      kind_ = Kind::byte_level;
    } else if (type == "BPEDecoder") {
      section.allow_options({"suffix"});
      kind_ = Kind::suffix;
      affix_ = section["suffix"].text_or("</w>");
    } else {
      section.refuse_type(type, "WordPiece, ByteLevel and BPEDecoder");
    }
  }

  /// Removes spaces before punctuation. Only the tokenizers package also contracts "do not".
  static void clean_up(std::string& text, bool contracts) {
    static constexpr std::pair<std::string_view, std::string_view> changes[] = {
        {" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
        {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
        {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
    for (const auto& [from, to] : changes) {
      if (contracts || from != " do not") replace_all(text, from, to);
    }
  }

  /// An added token with a character outside the alphabet stands for itself.
  static std::string bytes_of(const std::string& token) {
    std::string bytes;
    for (std::size_t at = 0; at < token.size();) {
      const UChar32 c = next_char(token, at);
      if (c >= ByteAlphabet::end || byte_alphabet.byte[c] < 0) return token;
      bytes += static_cast<char>(byte_alphabet.byte[c]);
    }
    return bytes;
  }

  /// Replaces invalid UTF-8, which arises because a token can end in the middle of a character.
  static std::string well_formed(std::string_view bytes) {
    std::string text;
    for (std::size_t at = 0; at < bytes.size();) {
      const UChar32 c = next_char(bytes, at);
      append_char(text, c < 0 ? 0xFFFD : c);
    }
    return text;
  }

  DecodeSteps steps_;
  Kind kind_ = Kind::spaces;
  std::string affix_;
  bool clean_up_ = false;
  std::string refusal_;
};

}  // namespace retape::detail::tokenizing
