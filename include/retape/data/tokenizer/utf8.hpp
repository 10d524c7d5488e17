// Stepping through UTF-8, and the printable letters that byte-level BPE writes bytes with.
#pragma once

#include <unicode/utf8.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace retape::detail::tokenizing {

/// The longest text, before and after normalizing. With it, offsets fit in 32 bits.
inline constexpr std::size_t max_text_bytes = 256U << 20U;

/// Steps over one character and returns it. The result is negative if the character is ill-formed.
inline UChar32 next_char(std::string_view text, std::size_t& at) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  UChar32 c = 0;
  U8_NEXT(bytes, at, text.size(), c);
  return c;
}

inline UChar32 char_at(std::string_view text, std::size_t at) { return next_char(text, at); }

/// Where the character that ends at `end` starts, in valid text.
inline std::size_t previous_start(std::string_view text, std::size_t end) {
  --end;
  while (U8_IS_TRAIL(text[end])) --end;
  return end;
}

/// The end of the run of characters from `at` on that pass `test`.
inline std::size_t skip_while(std::string_view text, std::size_t at, auto test) {
  for (std::size_t next = at; at < text.size() && test(next_char(text, next));) at = next;
  return at;
}

/// The length of the longest start of `text` that is valid UTF-8.
inline std::size_t valid_bytes(std::string_view text) {
  return skip_while(text, 0, [](UChar32 c) { return c >= 0; });
}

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

inline void append_char(std::string& text, UChar32 c) {
  if (c < 0x80) return text.push_back(static_cast<char>(c));
  std::array<char, U8_MAX_LENGTH> bytes{};
  std::size_t size = 0;
  U8_APPEND_UNSAFE(bytes, size, c);
  text.append(bytes.data(), size);
}

inline bool is_ascii(std::string_view text) {
  unsigned bits = 0;
  for (const char byte : text) bits |= static_cast<std::uint8_t>(byte);
  return bits < 0x80;
}

/// Bytes that print in Latin-1 stand for themselves; the 68 others take U+0100 and up, in order.
struct ByteAlphabet {
  static constexpr UChar32 end = 256 + 68;
  std::array<UChar32, 256> letter{};
  std::array<int, end> byte{};  ///< -1 for a character that is not a letter

  constexpr ByteAlphabet() {
    byte.fill(-1);
    UChar32 spare = 256;
    for (int b = 0; b < 256; ++b) {
      const bool prints = (b > ' ' && b < 0x7F) || (b > 0xA0 && b != 0xAD);
      letter[b] = prints ? b : spare++;
      byte[letter[b]] = b;
    }
  }
};
inline constexpr ByteAlphabet byte_alphabet;

}  // namespace retape::detail::tokenizing
