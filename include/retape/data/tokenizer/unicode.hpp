// Unicode as the tokenizers package sees it. Its parts carry tables of four versions: 8 for BERT's
// categories, 9 for normal forms and StripAccents, 16 for patterns, and 17 for lower case and
// Digits. Each function here corrects ICU (72 or later) to one of them, so ids do not depend on
// ICU's version. tests/real/check_tokenizers.py tries every code point.
#pragma once

#include <unicode/uchar.h>
#include <unicode/unorm2.h>
#include <unicode/utf16.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/data/tokenizer/utf8.hpp"

namespace retape::detail::tokenizing {

/// Whether `c` was in that version of Unicode. It is also true for a code point that ICU does not
/// know.
inline bool not_newer_than(int version, UChar32 c) {
  UVersionInfo age;
  u_charAge(c, age);
  return age[0] <= version;
}

inline bool has_category(UChar32 c, std::uint32_t mask, int version) {
  return (U_GET_GC_MASK(c) & mask) != 0 && not_newer_than(version, c);
}

struct CharRange {
  UChar32 first, last;
};

inline bool in_ranges(UChar32 c, std::span<const CharRange> ranges) {
  for (const CharRange range : ranges) {
    if (c <= range.last) return c >= range.first;
  }
  return false;
}

inline bool is_space(UChar32 c) {
  return c < 0x80 ? c == ' ' || (c >= '\t' && c <= '\r') : u_isUWhiteSpace(c) != 0;
}

/// Where the white space that ends `text` starts.
inline std::size_t trailing_space(std::string_view text) {
  std::size_t end = text.size();
  while (end > 0 && is_space(char_at(text, previous_start(text, end)))) {
    end = previous_start(text, end);
  }
  return end;
}

inline bool is_letter(UChar32 c) {
  if (c < 0x80) return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
  static constexpr CharRange since_15[] = {
      {0x1C89, 0x1C8A},   {0xA7CB, 0xA7CD},   {0xA7DA, 0xA7DC},   {0x105C0, 0x105F3},
      {0x10D4A, 0x10D65}, {0x10D6F, 0x10D85}, {0x10EC2, 0x10EC4}, {0x11380, 0x11389},
      {0x1138B, 0x1138B}, {0x1138E, 0x1138E}, {0x11390, 0x113B5}, {0x113B7, 0x113B7},
      {0x113D1, 0x113D1}, {0x113D3, 0x113D3}, {0x11BC0, 0x11BE0}, {0x13460, 0x143FA},
      {0x16100, 0x1611D}, {0x16D40, 0x16D6C}, {0x18CFF, 0x18CFF}, {0x1E5D0, 0x1E5ED},
      {0x1E5F0, 0x1E5F0}, {0x2EBF0, 0x2EE5D}};
  return has_category(c, U_GC_L_MASK, 16) || in_ranges(c, since_15);
}

inline bool is_number(UChar32 c) {
  if (c < 0x80) return c >= '0' && c <= '9';
  static constexpr CharRange since_15[] = {
      {0x10D40, 0x10D49}, {0x116D0, 0x116E3}, {0x11BF0, 0x11BF9}, {0x16130, 0x16139},
      {0x16D70, 0x16D79}, {0x1CCF0, 0x1CCF9}, {0x1E5F1, 0x1E5FA}};
  return has_category(c, U_GC_N_MASK, 16) || in_ranges(c, since_15);
}

/// Whether Digits takes `c` for a digit. It knows the numbers of Unicode 17.
inline bool is_digit(UChar32 c) {
  static constexpr CharRange since_16[] = {{0x11DE0, 0x11DE9}, {0x16FF4, 0x16FF6}};
  return is_number(c) || in_ranges(c, since_16);
}

/// Whether `c` matches \w. This misses the marks that are newer than ICU.
inline bool is_word_char(UChar32 c) {
  if (c < 0x80) return is_letter(c) || is_number(c) || c == '_';
  if (u_charType(c) == U_UNASSIGNED) return is_letter(c) || is_number(c);
  return u_isUAlphabetic(c) != 0 || u_hasBinaryProperty(c, UCHAR_JOIN_CONTROL) != 0 ||
         (U_GET_GC_MASK(c) & (U_GC_M_MASK | U_GC_ND_MASK | U_GC_PC_MASK)) != 0;
}

// The single code points below have changed category since those versions.

inline bool is_mark(UChar32 c) {
  if (c < 0x300 || c == 0x111C9) return false;
  return c == 0x1CF2 || c == 0x1CF3 || has_category(c, U_GC_M_MASK, 9);
}

inline bool is_bert_accent(UChar32 c) {
  if (c < 0x300 || c == 0x1885 || c == 0x1886 || c == 0xA9BD || c == 0x111C9) return false;
  return c == 0x1734 || c == 0x1171E || has_category(c, U_GC_MN_MASK, 8);
}

inline bool is_bert_punctuation(UChar32 c) {
  if (c < 0x80) return c > ' ' && c < 0x7F && !is_letter(c) && !is_number(c);
  return c == 0x166D || c == 0x111C9 || has_category(c, U_GC_P_MASK, 8);
}

inline bool is_bert_control(UChar32 c) {
  if (c < 0x80) return (c < ' ' && c != '\t' && c != '\n' && c != '\r') || c == 0x7F;
  return c == 0xFFFD || has_category(c, U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK, 8);
}

inline bool is_bert_ideograph(UChar32 c) {
  static constexpr CharRange blocks[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                         {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                         {0x2F800, 0x2FA1F}};
  return in_ranges(c, blocks);
}

inline UChar32 lower_case(UChar32 c) {
  if (c < 0x80) return c >= 'A' && c <= 'Z' ? c + 0x20 : c;
  // Capitals since Unicode 15.
  if (c == 0x1C89 || c == 0xA7CC || c == 0xA7CE || c == 0xA7D2 || c == 0xA7D4 || c == 0xA7DA) {
    return c + 1;
  }
  if (c == 0xA7CB) return 0x264;
  if (c == 0xA7DC) return 0x19B;
  if (c >= 0x10D50 && c <= 0x10D65) return c + 0x20;
  if (c >= 0x16EA0 && c <= 0x16EB8) return c + 0x1B;
  return not_newer_than(17, c) ? u_tolower(c) : c;
}

/// NFC, NFD, NFKC or NFKD, from ICU's data. ICU's own normalizer sorts marks by insertion, which is
/// quadratic in a long run of them.
class NormalForm {
 public:
  NormalForm(bool compatibility, bool composed) : composed_(composed) {
    UErrorCode status = U_ZERO_ERROR;
    data_ = compatibility ? unorm2_getNFKCInstance(&status) : unorm2_getNFCInstance(&status);
    if (U_FAILURE(status)) fail("Tokenizer", "ICU has no normal forms: ", u_errorName(status));
  }

  void operator()(std::string& text) const {
    if (is_ascii(text)) return;
    std::vector<Char> chars;
    chars.reserve(text.size());
    for (std::size_t at = 0; at < text.size();) decompose(next_char(text, at), chars);
    sort_marks(chars);
    if (composed_) compose(chars);
    text.clear();
    for (const Char c : chars) append_char(text, c.code);
  }

 private:
  struct Char {
    UChar32 code;
    std::uint8_t order;       ///< the combining class; 0 for a starter
    std::uint32_t place = 0;  ///< in its run of marks
  };

  static bool takes_part(UChar32 c) { return c >= 0xA0 && not_newer_than(9, c); }

  void decompose(UChar32 c, std::vector<Char>& chars) const {
    if (!takes_part(c)) return chars.push_back({c, 0});
    std::array<UChar, 32> parts{};  // ICU stores at most 31 units
    UErrorCode status = U_ZERO_ERROR;
    const int size = unorm2_getDecomposition(data_, c, parts.data(), parts.size(), &status);
    if (size < 0) chars.push_back({c, u_getCombiningClass(c)});
    for (int at = 0; at < size;) {
      U16_NEXT_UNSAFE(parts, at, c);
      chars.push_back({c, u_getCombiningClass(c)});
    }
  }

  static void sort_marks(std::vector<Char>& chars) {
    for (std::size_t start = 0, end = 0; start < chars.size(); start = ++end) {
      for (; end < chars.size() && chars[end].order != 0; ++end) chars[end].place = end - start;
      if (end - start < 2) continue;
      std::sort(chars.data() + start, chars.data() + end, [](Char a, Char b) {
        return a.order != b.order ? a.order < b.order : a.place < b.place;
      });
    }
  }

  void compose(std::vector<Char>& chars) const {
    Char* starter = nullptr;
    Char* end = chars.data();
    for (const Char c : chars) {
      const bool reaches = starter != nullptr && (end - 1 == starter || end[-1].order < c.order);
      const UChar32 both =
          reaches && c.code >= 0x300 ? unorm2_composePair(data_, starter->code, c.code) : -1;
      if (takes_part(both)) {
        starter->code = both;
      } else {
        if (c.order == 0) starter = end;
        *end++ = c;
      }
    }
    chars.resize(end - chars.data());
  }

  const UNormalizer2* data_;
  bool composed_;
};

}  // namespace retape::detail::tokenizing
