// Cuts a text into extended grapheme clusters, which are the characters that a reader sees.
#pragma once

#include <unicode/ubrk.h>
#include <unicode/utext.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "retape/core/error.hpp"
#include "retape/data/tokenizer/unicode.hpp"
#include "retape/data/tokenizer/utf8.hpp"

namespace retape::detail::tokenizing {

/// The tokenizers package cuts by Unicode 17. This swaps each character whose role has changed
/// since Unicode 15 for an older one with that role and the same length in UTF-8, so ICU cuts
/// alike.
inline std::string with_older_characters(std::string_view text) {
  static constexpr CharRange marks_since_15[] = {
      {0x897, 0x897},     {0x1ACF, 0x1ADD},   {0x1AE0, 0x1AEB},   {0x10D69, 0x10D6D},
      {0x10EFA, 0x10EFC}, {0x113B8, 0x113C0}, {0x113C2, 0x113C2}, {0x113C5, 0x113C5},
      {0x113C7, 0x113CA}, {0x113CC, 0x113D0}, {0x113D2, 0x113D2}, {0x113E1, 0x113E2},
      {0x11B60, 0x11B67}, {0x11F5A, 0x11F5A}, {0x1611E, 0x1612F}, {0x1E5EE, 0x1E5EF},
      {0x1E6E3, 0x1E6E3}, {0x1E6E6, 0x1E6E6}, {0x1E6EE, 0x1E6EF}, {0x1E6F5, 0x1E6F5}};
  std::string older;
  older.reserve(text.size());
  for (std::size_t at = 0; at < text.size();) {
    UChar32 c = next_char(text, at);
    if (in_ranges(c, marks_since_15)) c = c < 0x10000 ? 0x20D0 : 0x1D167;
    if (c == 0x113D1) c = 0x110BD;  // It joins the character after it.
    if (c == 0x11A3A) c = 0x10000;  // It no longer does.
    append_char(older, c);
  }
  return older;
}

/// Calls `on_cluster` with each cluster of a valid text, in order.
inline void for_each_grapheme(std::string_view text, auto on_cluster) {
  if (is_ascii(text)) {
    for (std::size_t at = 0, bytes = 0; at < text.size(); at += bytes) {
      bytes = text.substr(at).starts_with("\r\n") ? 2 : 1;
      on_cluster(text.substr(at, bytes));
    }
    return;
  }
  const std::string older = with_older_characters(text);
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<UText, decltype(&utext_close)> source(
      utext_openUTF8(nullptr, older.data(), std::ssize(older), &status), &utext_close);
  // An iterator has state, so threads cannot share one.
  const std::unique_ptr<UBreakIterator, decltype(&ubrk_close)> breaks(
      ubrk_open(UBRK_CHARACTER, "", nullptr, 0, &status), &ubrk_close);
  if (U_SUCCESS(status)) ubrk_setUText(breaks.get(), source.get(), &status);
  if (U_FAILURE(status)) fail("Tokenizer", "ICU finds no grapheme clusters: ", u_errorName(status));
  for (std::int32_t at = 0, end = 0; (end = ubrk_next(breaks.get())) != UBRK_DONE; at = end) {
    on_cluster(text.substr(at, end - at));
  }
}

}  // namespace retape::detail::tokenizing
