// Quotes a path for the commands that error messages suggest.
#pragma once

#include <filesystem>
#include <string>

namespace retape::detail {

inline std::string shell_word(const std::filesystem::path& path) {
  std::string word = "'";
  for (const char c : path.string()) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

}  // namespace retape::detail
