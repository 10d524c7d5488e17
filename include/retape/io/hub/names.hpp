// Checks on the text that a server sends, before it becomes part of a path or a message.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace retape::detail::hub {

inline bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }

inline bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

/// An etag is git's SHA-1 of a small file, or the SHA-256 of a large one.
inline bool is_etag(std::string_view text) { return is_hex(text, 40) || is_hex(text, 64); }

/// Whether `name` is a relative path that cannot lead out of the folder that it starts in.
inline bool stays_inside(const std::string& name) {
  const std::string closed = '/' + name + '/';
  return std::ranges::none_of(name, is_control) &&
         std::ranges::none_of(std::array{"//", "/./", "/../", "\\"},
                              [&](const char* part) { return closed.find(part) != closed.npos; });
}

/// Quotes `text`, which then neither floods a terminal nor sends it commands.
inline std::string shown(std::string_view text) {
  std::string line(text.substr(0, 200));
  std::ranges::replace_if(line, is_control, '?');
  return '\'' + line + '\'';
}

}  // namespace retape::detail::hub
