// Metaspace writes spaces as a visible character, as SentencePiece does. A pre-tokenizer and a
// decoder have that name and the same options.
#pragma once

#include <cstdint>
#include <string>

#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/utf8.hpp"

namespace retape::detail::tokenizing {

inline const std::string& one_character(const Field& field) {
  const std::string& text = field.text();
  if (text.empty() || previous_start(text, text.size()) > 0) {
    field.refuse(in_quotes(text) + " is not one character");
  }
  return text;
}

struct Metaspace {
  /// Which parts of a text between added tokens get the mark in front.
  enum class Prepend : std::uint8_t { always, first, never };

  explicit Metaspace(const Field& step)
      : mark(one_character(step["replacement"])), splits(step["split"].flag_or(true)) {
    step.allow_options({"replacement", "prepend_scheme", "split", "add_prefix_space", "str_rep"});
    const std::string scheme = step["prepend_scheme"].text_or("always");
    if (scheme == "first") {
      prepend = Prepend::first;
    } else if (scheme == "never") {
      prepend = Prepend::never;
    } else if (scheme != "always") {
      step["prepend_scheme"].refuse_type(scheme, "always, first and never");
    }
    if (!step["add_prefix_space"].flag_or(true) && prepend != Prepend::never) {
      step["add_prefix_space"].refuse(R"(it is false, but prepend_scheme is not "never")");
    }
  }

  std::string mark;
  bool splits;
  Prepend prepend = Prepend::always;
};

}  // namespace retape::detail::tokenizing
