// Reads a --config file as editors and shells save it. It needs no ICU, unlike data/text_file.hpp.
#pragma once

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace retape::detail::command_line {

/// Returns UTF-8, or nothing if `bytes` is neither that nor UTF-16 or UTF-32 with a byte-order
/// mark.
inline std::optional<std::string> decoded(std::string bytes) {
  using namespace std::string_view_literals;
  const char* encoding = "UTF-8";
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) encoding = "UTF-16";
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv))
    encoding = "UTF-32";
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (converter == reinterpret_cast<iconv_t>(-1)) return std::nullopt;  // NOLINT(*-no-int-to-ptr)
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  if (in_left > 0 || text.find('\0') != std::string::npos) return std::nullopt;
  return text;
}

/// Removes the first line from `text`, and returns it. A CR LF pair leaves an empty line behind.
inline std::string_view next_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

/// Returns `text` without Unicode's white space or a byte-order mark at either end.
inline std::string_view trimmed(std::string_view text) {
  constexpr std::array<std::string_view, 24> spaces{
      " ",      "\t",     "\v",     "\f",     "\u0085", "\u00A0", "\u1680", "\u2000",
      "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006", "\u2007", "\u2008",
      "\u2009", "\u200A", "\u2028", "\u2029", "\u202F", "\u205F", "\u3000", "\uFEFF"};
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view space : spaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

}  // namespace retape::detail::command_line
