// The bodies of unicode.hpp.
#pragma once

#include "unicode.hpp"

#ifdef RETAPE_USE_TEXT

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <retape/data/number.hpp>
#include <retape/data/text_file.hpp>

namespace trainer {

/// `text` in one of ICU's normal forms, without the space around it.
inline std::string normalized(const icu::UnicodeString& text,
                              const icu::Normalizer2* (*form)(UErrorCode&)) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = form(status);
  rt::require(normalizer != nullptr, "labels", "ICU has no normal forms: ", u_errorName(status));
  std::string normal;
  normalizer->normalize(text, status).toUTF8String(normal);
  return std::string(rt::data::trim(normal));
}

RETAPE_INLINE bool is_utf8(const std::string& text) {
  std::string again;
  return icu::UnicodeString::fromUTF8(text).toUTF8String(again) == text;
}

RETAPE_INLINE std::string composed(const std::string& text) {
  icu::UnicodeString visible = icu::UnicodeString::fromUTF8(text);
  for (const UChar32 invisible : {0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF}) {
    visible.findAndReplace(icu::UnicodeString(invisible), icu::UnicodeString());
  }
  return normalized(visible, icu::Normalizer2::getNFCInstance);
}

RETAPE_INLINE std::string folded(const std::string& text) {
  return normalized(icu::UnicodeString::fromUTF8(text), icu::Normalizer2::getNFKCCasefoldInstance);
}

RETAPE_INLINE bool are_letters_of_other_case(const std::string& first, const std::string& second) {
  const icu::UnicodeString a = icu::UnicodeString::fromUTF8(first);
  const icu::UnicodeString b = icu::UnicodeString::fromUTF8(second);
  return a.countChar32() == 1 && b.countChar32() == 1 &&
         u_isUUppercase(a.char32At(0)) != u_isUUppercase(b.char32At(0));
}

RETAPE_INLINE std::optional<double> number_in(const std::string& text) {
  return rt::data::parse_number(text);
}

}  // namespace trainer

#else

#include <algorithm>
#include <charconv>
#include <cmath>
#include <system_error>

namespace trainer {

inline bool is_capital(char letter) { return letter >= 'A' && letter <= 'Z'; }

RETAPE_INLINE bool is_utf8(const std::string& text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

RETAPE_INLINE std::string composed(const std::string& text) {
  rt::require(is_utf8(text), "labels", "the class '", text,
              "' is not ASCII, and this build has no ICU to compare it with; "
              "build with the component text");
  constexpr const char* spaces = " \t\n\v\f\r";
  const std::string kept = text.substr(0, text.find_last_not_of(spaces) + 1);
  return kept.substr(std::min(kept.find_first_not_of(spaces), kept.size()));
}

RETAPE_INLINE std::string folded(const std::string& text) {
  std::string lower = composed(text);
  for (char& letter : lower) {
    if (is_capital(letter)) letter += 'a' - 'A';
  }
  return lower;
}

RETAPE_INLINE bool are_letters_of_other_case(const std::string& first, const std::string& second) {
  return first.size() == 1 && second.size() == 1 && is_capital(first[0]) != is_capital(second[0]);
}

RETAPE_INLINE std::optional<double> number_in(const std::string& text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool whole = error == std::errc() && end == text.data() + text.size();
  return whole && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

}  // namespace trainer

#endif
